"""Read CSV and its kin as text, matching each file's columns by name, and losing no line."""

import codecs
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import Column, DataFrame, DataFrameReader
from pyspark.sql import functions as F

from pmta_spark.cluster import stacked
from pmta_spark.errors import PmtaError, plural
from pmta_spark.lake.dialect import SPACES, Dialect, learn_start
from pmta_spark.lake.location import Location
from pmta_spark.paths import problems
from pmta_spark.paths.columns import BROKEN, CONTENT, FAULT, FILE, RawTable, quoted, squash
from pmta_spark.settings import Input

MAX_LAYOUTS = 100

_SAMPLING_THREADS = 16
_NEVER = "\x1f"
"""A separator that text does not hold."""


def read_delimited(
    reader: DataFrameReader,
    files: list[Location],
    table: str,
    source: Input,
    wanted: Collection[str],
) -> RawTable:
    with ThreadPoolExecutor(_SAMPLING_THREADS) as threads:
        starts = list(threads.map(lambda file: learn_start(file, table, source, wanted), files))
    layouts: dict[Dialect, list[Location]] = defaultdict(list)
    top_rows = []
    for file, start in zip(files, starts, strict=True):
        if start is not None:
            layouts[start.dialect].append(file)
            top_rows += start.top_rows
    if not layouts:
        raise PmtaError(f"The {plural(table)} are empty: {files[0]} has no header.")
    if len(layouts) > MAX_LAYOUTS:
        raise PmtaError(
            f"The {table} files have over {MAX_LAYOUTS} different first lines. Each file needs a "
            "header that names its columns."
        )

    # Spellings that differ only in case, spaces or punctuation are one column.
    spelling = {squash(name): name for dialect in reversed(layouts) for name in dialect.header}
    frames, unclear = [], {}
    for dialect, group in layouts.items():
        keys = [squash(name) for name in dialect.header]
        for key in spelling:
            if keys.count(key) != 1:
                unclear[spelling[key]] = f"{group[0]} has {keys.count(key)} columns of that name"
        names = {spelling[key]: keys.index(key) for key in keys}
        frames.append(_read_layout(reader, group, dialect, names, top_rows, source))
    rows = stacked(frames)
    return RawTable(table, source, rows, is_text=True, unclear=unclear)


def _read_layout(
    reader: DataFrameReader,
    files: list[Location],
    dialect: Dialect,
    names: dict[str, int],
    top_rows: list[list[str]],
    source: Input,
) -> DataFrame:
    is_spaced, width = dialect.separator == SPACES, len(dialect.header)
    fields = [f"_pmta_{index}" for index in range(1 if is_spaced else width)]
    options: dict[str, str | bool] = {
        "sep": _NEVER if is_spaced else dialect.separator,
        "escape": dialect.escape,
        "multiLine": dialect.multiline,
        "encoding": codecs.lookup(source.encoding).name.replace("-le", "le").replace("-be", "be"),
        "ignoreLeadingWhiteSpace": True,
        "ignoreTrailingWhiteSpace": True,
        "columnNameOfCorruptRecord": BROKEN,
    }
    schema = ", ".join(f"{name} string" for name in [*fields, BROKEN])
    rows = reader.options(**options | source.options).csv([f.literal_glob for f in files], schema)

    cells, broken = [F.col(name) for name in fields], F.col(BROKEN)
    if is_spaced:
        words = F.split(cells[0], r"\s+")
        cells, broken = [words[i] for i in range(width)], F.when(F.size(words) != width, cells[0])
    fault = F.when(broken.isNotNull(), problems.WRONG_FIELD_COUNT)
    line = F.concat_ws(dialect.separator, *(F.coalesce(cell, F.lit("")) for cell in cells))
    if dialect.multiline:
        swallowed = line.rlike(rf"([\r\n]([^\r\n]*?\Q{dialect.separator}\E){{{width - 1}}}.*){{2}}")
        fault = F.coalesce(F.when(swallowed, problems.UNCLOSED_QUOTE), fault)
    partitions = [name for name in rows.columns if name not in (*fields, BROKEN, *names)]
    return rows.where(~_holds_no_data(cells, top_rows)).select(
        *(cells[index].alias(name) for name, index in names.items()),
        *map(quoted, partitions),
        F.col("_metadata.file_path").alias(FILE),
        F.coalesce(broken, line).alias(CONTENT),
        fault.alias(FAULT),
    )


def _holds_no_data(cells: list[Column], top_rows: list[list[str]]) -> Column:
    """Empty rows, headers and titles. Spark cannot skip lines, so their content marks them."""
    tops = [[cell.strip('"') for cell in row[: len(cells)]] for row in [[""], *top_rows] if row]
    first = F.btrim(F.coalesce(cells[0], F.lit("")), F.lit('\ufeff" \t'))
    whole = F.concat(first, *(F.trim(F.coalesce(cell, F.lit(""))) for cell in cells[1:]))
    return first.isin(*{row[0] for row in tops}) & whole.isin(*{"".join(row) for row in tops})
