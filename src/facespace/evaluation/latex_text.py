"""Any text as LaTeX that pdflatex sets with no package, and about how wide it comes out."""

import re
import unicodedata

# These are set as formulas, since the text font lacks them or has them only as bitmaps.
_SYMBOLS = {
    "−": "-",
    "×": r"\times",
    "±": r"\pm",
    "·": r"\cdot",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
    "≠": r"\neq",
    "∞": r"\infty",
    "→": r"\rightarrow",
    "°": r"^\circ",
    "²": "^2",
    "³": "^3",
    "₁": "_1",
    "₂": "_2",
    "ℓ": r"\ell",
    "µ": r"\mu",
    "ς": r"\varsigma",
    "ο": "o",
}
_GREEK_LETTERS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"


def _greek(letter: str) -> str:
    # Unicode spells lambda without its b.
    name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    return rf"$\{name.lower() if letter.islower() else name.title()}$"


_WRITTEN = {
    **{sign: f"\\{sign}" for sign in "&%#_{}"},
    **{sign: f"${formula}$" for sign, formula in _SYMBOLS.items()},
    **{letter: _greek(letter) for letter in _GREEK_LETTERS},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)),
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "$": r"$\$$",
    '"': r"\texttt{\char34}",
    "`": "{`}",
    "–": "--",
    "—": "---",
    "‘": "{`}",
    "’": "'",
    "“": "``",
    "”": "'" * 2,
    "…": r"\dots{}",
    "\xa0": "~",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "œ": r"\oe{}",
    "Œ": r"\OE{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "ı": r"\i{}",
}
# Each combining mark, and the command that sets it.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)

# The widths of Computer Modern's letters in em, rounded up.
_WIDTHS = {
    **dict.fromkeys("il.,:;!'[]|", 0.28),
    **dict.fromkeys(" -j", 0.34),
    **dict.fromkeys("ftrsI()", 0.4),
    **dict.fromkeys("0123456789–acegoz", 0.5),
    **dict.fromkeys("bdhknpquvxy", 0.56),
    **dict.fromkeys("mM%#", 0.92),
    **dict.fromkeys("W—…æÆœŒ", 1.2),
}
_OTHER_WIDTH = 0.8
_CODE_WIDTH = 5.5


def escaped(text: str) -> str:
    """LaTeX that shows this text, and runs nothing in it.

    pdflatex has no font for a script such as Chinese, and shows each such letter's Unicode number.
    XeLaTeX and LuaLaTeX show the letter.
    """
    written = [_written(letter) or _as_code(letter) for letter in _composed(text)]
    # The hyphen of a negative number is a minus sign, and two hyphens must not join into a dash.
    for found in re.finditer(r"(?<![^ (])-(?=[0-9])", _composed(text)):
        written[found.start()] = "$-$"
    for found in re.finditer(r"-(?=[-–—])", _composed(text)):
        written[found.start()] = "-{}"
    return "".join(written)


def width(text: str) -> float:
    """The width of this text in em, on the wide side."""
    return sum(
        _WIDTHS.get(letter, _OTHER_WIDTH) if _written(letter) else _CODE_WIDTH
        for letter in _composed(text)
    )


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _written(letter: str) -> str | None:
    """One letter in LaTeX, or None if the standard fonts cannot show it."""
    if letter in _WRITTEN:
        return _WRITTEN[letter]
    decomposed = unicodedata.normalize("NFD", letter)
    base, marks = decomposed[0], decomposed[1:]
    if not (base.isascii() and base.isprintable()):
        return None
    if not marks:
        return _WRITTEN.get(base, base)
    if not base.isalpha() or marks not in _ACCENTS:
        return None
    return f"\\{_ACCENTS[marks]}{{{base}}}"


def _as_code(letter: str) -> str:
    code = f"[U+{ord(letter):04X}]"
    if not letter.isprintable():
        return f"{{{code}}}"
    return rf"\ifdefined\Umathchar {letter}\else{code}\fi{{}}"
