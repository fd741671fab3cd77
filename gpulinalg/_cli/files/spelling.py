"""Parses one number, as C, Fortran, NumPy and MATLAB write it."""

import re

# Joins the halves of a (re,im) pair, so that its comma is not taken for a separator.
PAIR = "\ue000"

_MANTISSA = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)"
_UNSIGNED = rf"(?:{_MANTISSA}(?:[edq][+-]?[0-9]++)?|inf(?:inity)?|nan)"
_REAL = re.compile(rf"[+-]?{_UNSIGNED}")
# Fortran drops the letter to make room for a three-digit exponent.
_BARE_EXPONENT = re.compile(r"([+-]?[0-9]*+\.[0-9]++)([+-][0-9]{3})")
_COMPLEX = re.compile(rf"(?:([+-]?{_UNSIGNED})(?=[+-]))?(?:\+(?=-))?([+-]?{_UNSIGNED})(?:[ij]|im)")
_EXPONENT_LETTERS = str.maketrans("dq", "ee")
REPEAT = re.compile(r"([0-9]{1,18})\*(.+)")  # Fortran's list output writes 0 0 0 as 3*0.
# For each mark, a number in which that mark groups thousands.
GROUPED = {
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"),
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?"),
}
OTHER_MARK = {",": ".", ".": ","}
_MISSING = re.compile(r"na|[+-]?nan\([a-z]*\)")  # R's, and Microsoft C's
PLACEHOLDERS = {"-", "--", "?", ".", "*", "n/a", "n.a.", "<na>", "null", "none", "missing"}
# A number with a fault in it, Fortran's stars, or a spreadsheet's error value or formula.
_DAMAGED = re.compile(
    r"[(\[{<>~'$\u00a3\u00a5\u20ac]*[-+\u2010-\u2015]{0,2}(?:\.?\d|\u221e)"
    r"|-?[Ool]\.[0-9]|\*\*\*|#[^\sa-z0-9]|Err:|=[-+(]?\w"
)


def _real(text: str) -> float | None:
    if _REAL.fullmatch(text):
        return float(text.translate(_EXPONENT_LETTERS))
    if _MISSING.fullmatch(text):
        return float("nan")
    bare = _BARE_EXPONENT.fullmatch(text)
    return float(f"{bare[1]}e{bare[2]}") if bare else None


def number(text: str) -> complex | None:
    """Parse a float or a complex number with a decimal point, or return None."""
    if text == "Na":  # Sodium labels rows, and is not R's NA.
        return None
    text = text.lower()
    if (real := _real(text)) is not None:
        return real
    if PAIR in text:
        parts = text.split(PAIR, 1)
    elif match := _COMPLEX.fullmatch(text[1:-1] if text[:1] + text[-1:] == "()" else text):
        parts = [match[1] or "0", match[2]]
    else:
        return None
    real, imaginary = map(_real, parts)
    return None if real is None or imaginary is None else complex(real, imaginary)


def is_number(token: str) -> bool:
    """Tell if the token is a number in any dialect."""
    repeat = REPEAT.fullmatch(token)
    token = repeat[2] if repeat else token
    return number(token.replace(",", ".")) is not None or any(
        grouped.fullmatch(token) for grouped in GROUPED.values()
    )


def is_value(token: str) -> bool:
    """Tell if the token is a number, or looks like a damaged one."""
    return bool(_DAMAGED.match(token)) or is_number(token)
