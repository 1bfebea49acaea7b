"""People's names, and the order in which people and files are listed."""

import re
import unicodedata

from facespace.errors import LimitError, RequestError
from facespace.limits import MAX_NAME_LENGTH

# Controls, halves of surrogate pairs, line breaks, and the marks that reverse the text after them.
_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
_DIGITS = re.compile("([0-9]+)")


def person_name(text: str) -> str:
    """The one spelling of a name: trimmed and composed (NFC), and otherwise as typed."""
    if not isinstance(text, str):
        raise RequestError(f"A person's name must be text, not {type(text).__name__}.")
    name = unicodedata.normalize("NFC", text.strip())
    if len(name) > MAX_NAME_LENGTH:
        raise LimitError(
            f"The name {name[:30]!r}... has {len(name):,} characters; "
            f"the limit is {MAX_NAME_LENGTH}."
        )
    if found := _FORBIDDEN.search(name):
        raise RequestError(
            f"The name {name!r} holds {found[0]!r}, which is not a printable character. Remove it."
        )
    if all(unicodedata.category(letter) in ("Cf", "Zs") for letter in name):
        raise RequestError("A person's name cannot be empty.")
    return name


def natural_key(text: str) -> tuple[tuple[str | tuple[int, str], ...], str]:
    """A sort key that puts `s2` before `s10`, whatever the letter case or Unicode form."""
    parts: list[str | tuple[int, str]] = []
    for place, part in enumerate(_DIGITS.split(unicodedata.normalize("NFC", text).casefold())):
        # Numbers are compared by length and then digit by digit, so none is too long to convert.
        parts.append((len(part.lstrip("0")), part.lstrip("0")) if place % 2 else part)
    return tuple(parts), text
