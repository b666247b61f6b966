"""Stream a stored table as CSV or JSON, a batch at a time."""

import csv
import json
from typing import Any, TextIO

import pyarrow.dataset as ds

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(table: ds.Dataset, out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_as_text, table.schema.names))
    for batch in table.to_batches():
        writer.writerows(map(_as_text, row.values()) for row in batch.to_pylist())


def write_json(table: ds.Dataset, out: TextIO) -> None:
    """An array of row objects."""
    separator = "\n"
    out.write("[")
    for batch in table.to_batches():
        for row in batch.to_pylist():
            out.write(
                separator + json.dumps(row, ensure_ascii=False, default=lambda t: t.isoformat())
            )
            separator = ",\n"
    out.write("\n]\n")


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
