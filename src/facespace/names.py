"""The names of people and doors, and the order in which people and files are listed."""

import re
import unicodedata

from facespace.errors import LimitError, RequestError
from facespace.limits import MAX_NAME_LENGTH

# A name may not hold control characters, halves of surrogate pairs, line breaks, or the marks that
# reverse the text after them.
_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_NO_BREAK_SPACE = re.compile("[\xa0\u2007\u202f]")
_DIGITS = re.compile("([0-9]+)")


def person_name(text: str) -> str:
    """Check a person's name, and return it trimmed and in Unicode's composed form (NFC)."""
    return _checked(text, "A person's")


def door_name(text: str) -> str:
    """As `person_name`, for the name of a token or a camera."""
    return _checked(text, "A token's or camera's")


def _checked(text: str, whose: str) -> str:
    if not isinstance(text, str):
        raise RequestError(f"{whose} name must be text, not {type(text).__name__}.")
    name = unicodedata.normalize("NFC", text.strip())
    if len(name) > MAX_NAME_LENGTH:
        raise LimitError(
            f"The name {name[:30]!r}... has {len(name):,} characters; "
            f"the limit is {MAX_NAME_LENGTH}."
        )
    found = _FORBIDDEN.search(name)
    if found:
        raise RequestError(
            f"The name {name!r} holds {found[0]!r}, which is not a printable character. Remove it."
        )
    # Format characters (Cf) and spaces (Zs) are invisible, so a name of only those looks empty.
    if all(unicodedata.category(letter) in ("Cf", "Zs") for letter in name):
        raise RequestError(f"{whose} name cannot be empty.")
    return name


def with_plain_spaces(name: str) -> str:
    """The name as it looks: a no-break space, which editors slip in unasked, is a space."""
    return _NO_BREAK_SPACE.sub(" ", name)


def folded(name: str) -> str:
    """The name without what a person who types it would not mind: letter case, and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def natural_key(text: str) -> tuple[tuple[str | tuple[int, str], ...], str]:
    """A sort key that puts `s2` before `s10`, whatever the letter case or Unicode form."""
    parts: list[str | tuple[int, str]] = []
    folded = unicodedata.normalize("NFC", text).casefold()
    # The split gives text and digits in turn, starting with text.
    for place, part in enumerate(_DIGITS.split(folded)):
        if place % 2 == 0:
            parts.append(part)
        else:
            # Numbers are compared by length and then digit by digit, since int() refuses long ones.
            digits = part.lstrip("0")
            parts.append((len(digits), digits))
    return tuple(parts), text
