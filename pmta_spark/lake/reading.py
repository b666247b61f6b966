"""Open an input: a file, folder, glob or catalog table, or a caller's DataFrame."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyarrow import fs
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError, plural
from pmta_spark.lake.delimited import read_delimited
from pmta_spark.lake.dialect import decode_start
from pmta_spark.lake.files import FILE_FORMATS, Files, find_files, format_of
from pmta_spark.lake.location import Location, redact
from pmta_spark.lake.partitions import Partitions
from pmta_spark.paths import problems
from pmta_spark.paths.columns import BROKEN, CONTENT, FAULT, FILE, RawTable, quoted
from pmta_spark.settings import Input

log = logging.getLogger(__name__)

_TABLE_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){0,2}")
_VERSION_LOGS = {"_delta_log": "delta", ".hoodie": "hudi", "metadata/version-hint.text": "iceberg"}
_SIGNS_OF_A_BAD_FILE = re.compile(
    "FAILED_READ_FILE|CANNOT_READ_FILE|Could not read footer|Malformed ORC|EOFException|"
    "CANNOT_MERGE|DATA_SOURCE_NOT_FOUND|"
    "cannot be converted|PARQUET_TYPE|directory structures|native zStandard"
)


def read_input(
    spark: SparkSession,
    table: str,
    source: Input,
    needs: Collection[str],
    dates: Partitions | None = None,
) -> RawTable:
    """`needs` are the standard names of the columns that the job will ask for."""
    if source.path is None:
        raise PmtaError(f"No {table} were given. Pass --{table} with a file, folder or table.")
    reader = spark.read.options(**source.options)
    if source.format is not None and source.format not in FILE_FORMATS:
        return from_frame(table, source, reader.format(source.format).load(source.path), dates)

    given = Location.of(source.path)
    _refuse_versioned(given, table)
    files = files_of(source, dates)
    if files is None:
        if _TABLE_NAME.fullmatch(source.path) and _is_table(spark, source.path):
            return from_frame(table, source, reader.table(source.path), dates)
        raise PmtaError(
            f"The {plural(table)} were not found: {given} is no file, folder or catalog table."
        )
    if not files.locations:
        when = f" for {dates.first} to {dates.last}" if dates else ""
        raise PmtaError(f"The {plural(table)} are empty: there is no data in {given}{when}.")
    if dates is not None:
        log.info("%s: reading %d files for %s on", table, len(files.locations), dates.first)
    if files.base is not None:
        reader = reader.option("basePath", files.base.uri)

    format = format_of(files, source.format)
    if format == "csv":
        expressions = " ".join([*source.columns.values(), source.where or ""])
        words = [a or b for a, b in re.findall(r"`([^`]+)`|(\w+)", expressions)]
        wanted = [*needs, *source.columns.values(), *words]
        return read_delimited(reader, files.locations, table, source, wanted)
    if format == "json":
        return _read_json(reader, files.locations, table, source)
    # Otherwise one file's columns would stand for all.
    reader = reader.options(**{"mergeSchema": True} | source.options)
    rows = reader.format(format).load([file.literal_glob for file in files.locations])
    times = _nanosecond_times(rows, files.locations[0]) if format == "parquet" else {}
    return _traced(table, source, rows.withColumns({FILE: F.col("_metadata.file_path")} | times))


def files_of(source: Input, dates: Partitions | None) -> Files | None:
    """None for an input that is not plain files."""
    if source.path is None or source.format not in (None, *FILE_FORMATS):
        return None
    return find_files(Location.of(source.path), dates.has_file if dates else bool)


def from_frame(
    table: str, source: Input, rows: DataFrame, dates: Partitions | None = None
) -> RawTable:
    rows = dates.of_table(rows) if dates else rows
    return _traced(
        table, source, rows.withColumn(FILE, F.lit(redact(source.path or "(DataFrame)")))
    )


@contextmanager
def bad_files_explained() -> Iterator[None]:
    """Spark reads lazily, so a damaged file can come to light in any pass over it."""
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        lines = [line for line in str(error).splitlines() if _SIGNS_OF_A_BAD_FILE.search(line)]
        if not lines:
            raise
        cause = redact(lines[0].rpartition("Exception: ")[2])
        raise PmtaError(f"An input is damaged, or is not in the format expected: {cause}") from None


def _refuse_versioned(given: Location, table: str) -> None:
    """Such a table's folder also holds the files of its earlier versions."""
    root = Location(given.root, re.split(r"/[^/]*[=*?\[{]", given.path)[0])
    if root.info().type == fs.FileType.Directory:
        for log, format in _VERSION_LOGS.items():
            if (root / log).exists():
                raise PmtaError(
                    f"{root} is a {format} table, whose files cannot be read as they lie. Give the "
                    f"folder with {table}.format={format}, and choose rows with {table}.where."
                )


def _is_table(spark: SparkSession, name: str) -> bool:
    try:
        return spark.catalog.tableExists(name)
    except PySparkException:
        return False


def _traced(table: str, source: Input, rows: DataFrame, is_text: bool = False) -> RawTable:
    data = [quoted(name) for name in rows.columns if name not in (FILE, BROKEN)]
    broken = F.col(BROKEN) if BROKEN in rows.columns else F.lit(None).cast("string")
    trace = {
        CONTENT: F.coalesce(broken, F.to_json(F.struct(*data))),
        FAULT: F.when(broken.isNotNull(), problems.NOT_JSON),
    }
    return RawTable(table, source, rows.withColumns(trace).drop(BROKEN), is_text)


def _read_json(
    reader: DataFrameReader, files: list[Location], table: str, source: Input
) -> RawTable:
    start = decode_start(files[0], table, source.encoding).lstrip()
    is_document = start.startswith("[") or start.partition("\n")[0].strip() == "{"
    if is_document and re.search(
        r"^[]}]\s*\n[\[{]", start, re.MULTILINE
    ):  # Spark would read the first only.
        raise PmtaError(
            f"{files[0]} has indented objects. Put each on one line, as `jq -c .` does."
        )
    rows = reader.json(
        [file.literal_glob for file in files],
        primitivesAsString=True,  # Inferred numbers would round long ids.
        columnNameOfCorruptRecord=BROKEN,
        multiLine=is_document if source.multiline is None else source.multiline,
        encoding=None if source.encoding == "utf-8" else source.encoding,
    )
    if rows.columns == [BROKEN]:
        raise PmtaError(f"{files[0]} is not JSON Lines. It needs one whole object on each line.")
    numbers = source.model_copy(update={"decimal": source.decimal or "."})
    return _traced(
        table, numbers, rows.withColumn(FILE, F.col("_metadata.file_path")), is_text=True
    )


def _nanosecond_times(rows: DataFrame, file: Location) -> dict[str, Column]:
    """Spark gives these as bare integers, which lose whether they were instants or local times."""
    times = {}
    for field in pq.read_schema(file.key, filesystem=file.filesystem):
        if pa.types.is_timestamp(field.type) and dict(rows.dtypes)[field.name] == "bigint":
            moment = F.timestamp_micros(F.call_function("div", quoted(field.name), F.lit(1000)))
            local = F.to_utc_timestamp(moment, F.current_timezone())
            times[field.name] = moment if field.type.tz else local
    return times
