"""Splits a text into lines and fields, and removes its comments."""

import csv
import re
from typing import NamedTuple

from gpulinalg._cli.files.spelling import PAIR, is_number

# A spreadsheet's error values also start with #, and a % may be a percent sign. Quoted text is
# kept, unless it is a comment that has the line to itself.
_MARK = r"(?:#(?![^\sa-z,;#!?]++[!?]|N[ABV]\b|[^\W\da-z]/[^\W\da-z]\b|#{2,}+[,;\t])|!|//)"
_COMMENT = re.compile(
    rf'^\s*+"(?:{_MARK}|%)(?:[^"]|"")*+"[\s,;]*+$|("[^"]*+")'
    rf"|(?<!\S){_MARK}.*|^\s*+%.*|(?<=\s)%(?= ?[A-Za-z]).*"
)
_PAIRS = re.compile(
    r"\((?<!\w\()\s*+(?:([^\s(),;]++)\s*+,\s*+([^\s(),;]++)|([^\s();]++)\s*+;\s*+([^\s();]++))\s*+\)"
)
_WHOLE_COMPLEX = re.compile(r"[0-9.][+-][0-9.]++(?:[eE][+-]?[0-9]++)?[ij]")
_IMAGINARY = r"(?=[0-9.]++(?:[eE][+-]?[0-9]++)?[ij])"
_SPACED_SUM = re.compile(rf"(?<=[0-9.]) ++([+-]) ++{_IMAGINARY}")
_SPACED_PART = re.compile(rf"(?<=[0-9.]) ++([+-]){_IMAGINARY}")
_GROUPING_SPACE = re.compile(r"(?<=[0-9])[\u00a0\u202f](?=[0-9]{3}(?![0-9]))")
SEPARATORS = " \t,;"
_GAPS = re.compile(r",?\s++(?:,\s*+)?")
_FIELDS_TRIED = 64
_ASCII_FORMS = {"\u2212": "-", "\u2013": "-", "\ufeff": "", "\x1a": "", PAIR: "?"}


class Line(NamedTuple):
    number: int
    text: str  # with no comment, and no separator at its end
    whole: str  # with the separators at its end


def shown(text: str) -> str:
    text = " ".join(text.replace(PAIR, ",").split())
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _joined(pair: re.Match[str]) -> str:
    # Fortran may wrap a line inside a pair, and later lines must keep their numbers.
    return f" {pair[1] or pair[3]}{PAIR}{pair[2] or pair[4]} " + "\n" * pair[0].count("\n")


def lines_of(content: str) -> list[Line]:
    """Return the lines that hold more than comments and separators."""
    if not content.isascii() or "\x1a" in content:
        for odd, replacement in _ASCII_FORMS.items():
            content = content.replace(odd, replacement)
        content = _GROUPING_SPACE.sub("", content)
    if any(mark in content for mark in ("#", "!", "%", "//")):
        marked = re.compile("[#!%/]").search
        content = "\n".join(_COMMENT.sub(r"\1", x) if marked(x) else x for x in content.split("\n"))
    if "(" in content:
        content = _PAIRS.sub(_joined, content)
    if re.search("[ij](?<=[0-9.].)", content):
        # In 1 +2i, the second part may be a value of its own if others are written 1+2i.
        if not _WHOLE_COMPLEX.search(content):
            content = _SPACED_PART.sub(r"\1", content)
        content = _SPACED_SUM.sub(r"\1", content)
    return [
        Line(number, text, whole)
        for number, whole in enumerate(content.split("\n"), 1)
        if (text := whole.rstrip().rstrip(SEPARATORS)).strip(SEPARATORS + '"')
    ]


def split(text: str, separator: str) -> list[str]:
    if separator == " ":
        # A spreadsheet quotes a whole line that was pasted into one cell.
        text = text.strip()
        if '"' not in text[1:-1]:
            text = text.strip('" ')
            return _GAPS.split(text) if "," in text else text.split()
        text = " ".join(text.split())
    if '"' not in text:
        return [field.strip() for field in text.split(separator)]
    try:
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]
    while fields and not fields[-1].strip():
        fields.pop()
    return [field.strip() for field in fields]


def holds_numbers(text: str, separator: str, labels: int = 0) -> bool:
    """Tell if a line's first fields after the labels are numbers. Empty ones do not count."""
    values = list(filter(None, split(text, separator)[labels : labels + _FIELDS_TRIED]))
    return bool(values) and all(map(is_number, values))
