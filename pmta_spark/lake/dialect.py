"""Learn how a delimited file is laid out from its first lines."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import clevercsv

from pmta_spark.errors import PmtaError
from pmta_spark.lake.files import read_start
from pmta_spark.lake.location import Location
from pmta_spark.paths.columns import squash
from pmta_spark.settings import Input

SPACES = " "
"""As a separator, any run of spaces."""

_SEPARATORS = (",", ";", "\t", "|")
_SAMPLE_BYTES = 2**18
_LINES_ABOVE_HEADER = 50
_SNIFFED_LINES = 20
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)")


@dataclass(frozen=True)
class Dialect:
    separator: str
    escape: str
    header: tuple[str, ...]
    multiline: bool


@dataclass(frozen=True)
class Start:
    dialect: Dialect
    top_rows: list[list[str]]
    """The header, and any title above it."""


def decode_start(file: Location, table: str, encoding: str) -> str:
    """The file's first whole lines."""
    raw = read_start(file, _SAMPLE_BYTES)
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(raw).removeprefix("\ufeff")
    except UnicodeError:
        text = None
    if text is None or "\0" in text[:2]:
        raise PmtaError(
            f"{file} is not {encoding} text. Set {table}.encoding: Excel saves CSV as cp1252 in "
            "western Europe and America, and 'Unicode text' as utf-16."
        )
    text = text.replace("\0", "")  # Spark reads NULs, but the sampling libraries refuse them.
    is_whole = len(raw) < _SAMPLE_BYTES
    return text + "\n" if is_whole else text[: max(text.rfind("\n"), text.rfind("\r")) + 1]


def learn_start(file: Location, table: str, source: Input, wanted: Collection[str]) -> Start | None:
    """None for a file with nothing in it. `wanted` names columns, which give the header away."""
    lines = [
        line for line in _LINE.findall(decode_start(file, table, source.encoding)) if line.strip()
    ]
    if not lines:
        return None
    first = _header_line(lines[:_LINES_ABOVE_HEADER], wanted)
    separator, escape = _sniff(lines[first : first + _SNIFFED_LINES], source.separator)

    def parse(text: list[str]) -> list[list[str]]:
        if separator == SPACES:
            return [line.split() for line in text]
        backslash = escape if escape != '"' else None
        stream = io.StringIO("".join(text), newline="")
        rows = csv.reader(stream, delimiter=separator, escapechar=backslash, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]

    try:
        header, *rows = parse(lines[first:])
    except csv.Error as error:
        raise PmtaError(
            f"{file} has a quote that is never closed, or is not CSV: {error}."
        ) from None
    # Some tools end each row with a separator, but not the header, or the other way round.
    usual = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    is_padding = not any(header[usual:]) and not any(any(row[len(header) :]) for row in rows)
    columns = (header + [""] * usual)[:usual] if is_padding else header
    columns = [name if squash(name) else f"_c{index}" for index, name in enumerate(columns)]
    has_line_breaks = any(re.search("[\r\n]", cell) for row in [header, *rows] for cell in row)
    # Spark splits lines on single bytes, which only its whole-file reader avoids.
    is_wide = len("\n".encode(source.encoding)) > 1
    multiline = is_wide or (has_line_breaks if source.multiline is None else source.multiline)
    dialect = Dialect(separator, escape, tuple(columns), multiline)
    return Start(dialect, [*(row for line in lines[:first] for row in parse([line])), header])


def _header_line(lines: list[str], wanted: Collection[str]) -> int:
    """The first line that names most of the wanted columns or, failing that, the first full one."""
    names = {squash(name) for name in wanted}
    rows = [re.split("|".join(map(re.escape, _SEPARATORS)), line) for line in lines]
    if all(len(row) == 1 for row in rows):
        rows = [line.split() for line in lines]
    cells = [{squash(cell) for cell in row} - {""} for row in rows]
    widths = sorted(map(len, cells))
    is_full = [len(row) > widths[len(widths) // 2] / 2 for row in cells]
    return max(range(len(lines)), key=lambda i: (len(cells[i] & names), is_full[i]))


def _sniff(lines: list[str], separator: str | None) -> tuple[str, str]:
    """The separator, and what escapes a quote."""
    choices = [separator] if separator else [s for s in _SEPARATORS if s in lines[0]]
    if not choices:
        return SPACES, '"'
    sample = "".join(lines)
    found = clevercsv.Detector().detect(sample, delimiters=choices)
    has_backslashes = found is not None and found.escapechar == "\\" and '\\"' in sample
    return (found and found.delimiter) or choices[0], "\\" if has_backslashes else '"'
