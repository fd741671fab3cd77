"""From lines of text to rows of numbers: comments, separators and the decimal mark."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpulinalg._cli.files.reading import Reading
from gpulinalg._cli.files.spelling import PAIR, number

# A spreadsheet's error values also start with #, and a % may be a percent sign.
_COMMENT = re.compile(
    r"(?:^[ \t\"]*+|(?<=\s))(?:#(?!N/A|DIV/0|VALUE!|NUM!|REF!|NAME\?)|!|//).*"
    r"|^[ \t\"]*+%.*|(?<=\s)%(?= ?[A-Za-z]).*",
    re.MULTILINE,
)
_PAIRS = re.compile(
    r"\(\s*+([^\s(),;]++)\s*+,\s*+([^\s(),;]++)\s*+\)|\(\s*+([^\s();]++)\s*+;\s*+([^\s();]++)\s*+\)"
)
_SPACED_IMAGINARY = re.compile(r"(?<=[0-9.]) ++([+-]) ++(?=[0-9.]++(?:[eE][+-]?[0-9]++)?[ij])")
_SEPARATORS = " \t,;"
_GAP = re.compile(r"(?<=[^,\s])\s++[^,\s]")
_GAPS = re.compile(r",?\s++(?:,\s*+)?")
_QUOTED_CSV = re.compile(r'"\s*+,\s*+["0-9+.-]|[0-9],\s*+"')
_PLAIN = re.compile(r"[-+.0-9eE \t,;]*")
_LONE_COMMA = re.compile(r"[+-]?[0-9]++(?:,[0-9]++)?(?:[eEdD][+-]?[0-9]++)?")
_REPEAT = re.compile(r"([0-9]{1,18})\*(.+)")  # Fortran's list output writes 0 0 0 as 3*0.
# A number in which the key groups thousands.
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"),
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?"),
}
_OTHER = {",": ".", ".": ","}
_DECIMAL_FIX = "Add --decimal comma or --decimal point"


class Line(NamedTuple):
    number: int
    text: str


class Dialect(NamedTuple):
    separator: str  # ",", ";" or " "
    decimal: str = "."


def shown(text: str) -> str:
    text = " ".join(text.replace(PAIR, ",").split())
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _joined(pair: re.Match[str]) -> str:
    # Fortran may wrap a line inside a pair, and later lines must keep their numbers.
    return f" {pair[1] or pair[3]}{PAIR}{pair[2] or pair[4]} " + "\n" * pair[0].count("\n")


def lines_of(content: str) -> list[Line]:
    """Those that hold more than comments and separators."""
    for odd, plain in (("\u2212", "-"), ("\ufeff", ""), ("\x1a", ""), (PAIR, "?")):
        content = content.replace(odd, plain)
    if any(mark in content for mark in ("#", "!", "%", "//")):
        content = _COMMENT.sub("", content)
    content = _PAIRS.sub(_joined, content)
    if "i" in content or "j" in content:
        content = _SPACED_IMAGINARY.sub(r"\1", content)
    lines = (line.rstrip().rstrip(_SEPARATORS) for line in content.split("\n"))
    return [Line(*line) for line in enumerate(lines, 1) if line[1].strip(_SEPARATORS + '"')]


def split(text: str, separator: str) -> list[str]:
    if separator == " ":
        text = text.replace('"', " ").strip()
        return _GAPS.split(text) if "," in text else text.split()
    if '"' not in text:
        return [field.strip() for field in text.split(separator)]
    try:
        fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]
    while fields and not fields[-1].strip():
        fields.pop()
    return [field.strip() for field in fields]


def dialect_of(reading: Reading, lines: list[Line]) -> Dialect:
    if not any("," in line.text for line in lines):
        separator = ";" if any(";" in line.text for line in lines) else " "
        return Dialect(separator, "," if reading.hints.decimal == "comma" else ".")
    separator = _separator(reading, lines)
    decimal = _decimal_mark(reading, lines, separator)
    if decimal == ",":
        reading.notes.append("Commas are decimal marks.")
    return Dialect(separator, decimal)


def _separator(reading: Reading, lines: list[Line]) -> str:
    """Of lines that have commas."""
    hints = reading.hints
    if any(";" in line.text for line in lines):
        return ";"
    if any('"' in line.text and _QUOTED_CSV.search(line.text) for line in lines):
        return ","
    if hints.decimal == "comma" or any(_GAP.search(line.text) for line in lines):
        return " "
    if hints.decimal or not all(_LONE_COMMA.fullmatch(line.text.strip()) for line in lines):
        return ","
    # One column with decimal commas, or two columns of integers.
    if hints.shape:
        return " " if len(lines) == hints.shape[0] * hints.shape[1] else ","
    if hints.square and len(lines) == 2:
        return ","
    line = next(line for line in lines if "," in line.text)
    problem = f"{shown(line.text)} could be one number with a decimal comma, or two integers"
    raise reading.refusal(problem, _DECIMAL_FIX, line.number)


def _decimal_mark(reading: Reading, lines: list[Line], separator: str) -> str:
    if reading.hints.decimal:
        return "," if reading.hints.decimal == "comma" else "."
    if separator == "," and not any('"' in line.text for line in lines):
        return "."
    # For each mark, the first field in which it can only be decimal, and in which it may group.
    certain: dict[str, tuple[int, str]] = {}
    doubtful: dict[str, tuple[int, str]] = {}
    for line in lines:
        for field in split(line.text, separator):
            for mark in ",.":
                if mark in field and not _GROUPED[mark].fullmatch(field):
                    certain.setdefault(mark, (line.number, field))
                elif field.count(mark) == 1 and _OTHER[mark] not in field:
                    doubtful.setdefault(mark, (line.number, field))
    if len(certain) == 2:
        (first, example), (later, field) = sorted(certain.values())
        problem = (
            f"{shown(field)} and {shown(example)} in line {first} differ in their decimal marks"
        )
        raise reading.refusal(problem, "Use one mark, and one separator", later)
    if not certain and ("," not in doubtful or (separator == ";" and len(doubtful) == 1)):
        return "," if "," in doubtful else "."
    decimal = next(iter(certain), ".")
    if _OTHER[decimal] in doubtful:
        at, field = doubtful[_OTHER[decimal]]
        problem = f"in {shown(field)}, the mark could be decimal or could group thousands"
        raise reading.refusal(problem, _DECIMAL_FIX, at)
    return decimal


def is_number(token: str) -> bool:
    """In any dialect."""
    repeat = _REPEAT.fullmatch(token)
    token = repeat[2] if repeat else token
    return number(token.replace(",", ".")) is not None or any(
        grouped.fullmatch(token) for grouped in _GROUPED.values()
    )


def numbers(
    reading: Reading, lines: list[Line], dialect: Dialect, skipped: int = 0
) -> Iterator[list[complex]]:
    """Each line's values, after its first `skipped` fields."""
    separator, decimal = dialect
    total = 0
    for line in lines:
        text = line.text
        if decimal == "," and separator != "," and "." not in text and ", " not in text:
            text, mark = text.replace(",", "."), "."
        else:
            mark = decimal
        fields = split(text, separator)[skipped:]
        try:
            if mark == "," or not _PLAIN.fullmatch(text):
                raise ValueError
            row: list[complex] = list(map(float, fields))
        except ValueError:
            row = []
            for column, field in enumerate(split(line.text, separator)[skipped:], skipped + 1):
                count, value = _values(reading, line.number, column, field, decimal)
                reading.check_size(total + len(row) + count, "it goes on", line.number)
                row += [value] * count
        total += len(row)
        reading.check_size(total, "it goes on", line.number)
        yield row


def _values(
    reading: Reading, line: int, column: int, field: str, decimal: str
) -> tuple[int, complex]:
    """How often the field's value stands, and the value."""
    repeat = _REPEAT.fullmatch(field)
    text, other = repeat[2] if repeat else field, _OTHER[decimal]
    if _GROUPED[other].fullmatch(text):
        text = text.replace(other, "")
    value = None if other in text and PAIR not in text else number(text.replace(",", "."))
    if value is not None:
        return int(repeat[1]) if repeat else 1, value
    problem, fix = f"{shown(field)} is not a number", "Mend it, or put # in front of a title"
    if not field:
        problem, fix = f"value {column} is missing", "Write zeros out"
    elif "**" in field:
        fix = "Fortran writes stars for a value too wide for its format. Widen the format"
    elif re.search(r"[0-9][+-][0-9]*\.|\.[0-9]*\.[0-9]", field):
        fix = "If values have run together, write them with a space between"
    raise reading.refusal(problem, fix, line)
