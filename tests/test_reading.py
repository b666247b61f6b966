"""Files as people have them give the same events as clean ones, or a message with the cause."""

import bz2
import gzip
import json
from contextlib import ExitStack

import pandas as pd
import pytest
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.lake.reading import bad_files_explained, read_input
from pmta_spark.paths.checking import check_touches
from pmta_spark.session import borrowed
from pmta_spark.settings import load_settings

HEADER = ["user_id", "timestamp", "channel"]
ROWS = [
    ["007", "2024-03-14 09:30:00", "Search (Brand)"],
    ["7", "2024-03-15 10:00:00", "a > b"],
    ["1317354717.1641321280", "2024-03-16 11:00:00", "検索"],
    ["12345678901234567890", "2024-03-17 12:00:00", "=1+1"],
]


def lines(rows=(HEADER, *ROWS), separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


@pytest.fixture
def read(spark):
    """The rows of an exposures input, each with its problem if it has one."""

    def rows_of(path, zone="UTC", **source):
        source = load_settings({"exposures": {"path": str(path), **source}}).exposures
        with ExitStack() as stack:
            stack.enter_context(borrowed(spark, zone))
            stack.enter_context(bad_files_explained())
            table = read_input(spark, "exposures", source, HEADER)
            checked = check_touches(table, ["user_id"], ["channel"], {}, None)
            time = F.date_format("timestamp", "yyyy-MM-dd HH:mm:ss")
            found = checked.select("user_id", time, "channel", "problem").collect()
        return [row.problem or list(row[:3]) for row in sorted(found, key=lambda row: row[1] or "")]

    return rows_of


SAVED_FORMS = {
    "clean": lines(),
    "semicolons": lines(separator=";"),
    "tabs and CRLF": lines(separator="\t", end="\r\n"),
    "bars and CR": lines(separator="|", end="\r"),
    "byte-order mark": "\ufeff" + lines(),
    "header case and spaces": lines([[" User ID", "TIMESTAMP ", "Channel"], *ROWS]),
    "spaces after separators": lines(separator=", "),
    "a NUL in an unused column": lines([[*HEADER, "note"], *([*row, "x\0y"] for row in ROWS)]),
    "empty rows": lines([HEADER, ROWS[0], [""], ["", "", ""], ["  "], *ROWS[1:], [""]]),
    "title rows": "Exposures, by channel\nAccount,Acme,\n\n" + lines(),
    "sep line": "sep=;\n" + lines(separator=";"),
    "all quoted": lines([[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)]),
    "trailing separators": lines([HEADER, *([*row, ""] for row in ROWS)]),
    "two files joined": lines([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "no final newline": lines().rstrip(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_reads_as_the_clean_file(read, tmp_path, form):
    (tmp_path / "my export [1].CSV").write_bytes(SAVED_FORMS[form].encode())
    assert read(tmp_path / "my export [1].CSV") == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "shift_jis"])
def test_another_encoding_is_named_and_then_read(read, tmp_path, encoding):
    (tmp_path / "log.txt").write_bytes(lines(separator="\t", end="\r\n").encode(encoding))
    with pytest.raises(PmtaError, match=r"exposures\.encoding"):
        read(tmp_path / "log.txt")
    assert read(tmp_path / "log.txt", encoding=encoding) == ROWS


def test_bad_bytes_beyond_the_sample_are_rejected(read, tmp_path):
    (tmp_path / "log.csv").write_bytes(
        lines([HEADER, *ROWS * 2000]).encode() + b"u,2024-04-01,caf\xe9\n"
    )
    assert "cannot decode" in read(tmp_path / "log.csv")[-1]


@pytest.mark.parametrize(
    ("cell", "channel"),
    [
        ('"a, ""b"""', 'a, "b"'),
        ('"a, \\"b\\""', 'a, "b"'),
        ('"two\nlines"', "two\nlines"),
        ("", "(not set)"),
    ],
)
def test_quotes_and_blanks_in_a_channel(read, tmp_path, cell, channel):
    (tmp_path / "log.csv").write_text(lines([HEADER, [*ROWS[0][:2], cell], ROWS[1]]))
    assert read(tmp_path / "log.csv") == [[*ROWS[0][:2], channel], ROWS[1]]


def test_a_quote_that_is_never_closed_does_not_swallow_rows_in_silence(read, tmp_path):
    (tmp_path / "log.csv").write_text(lines([HEADER, [*ROWS[0][:2], '"open'], *ROWS[1:]]))
    (problem,) = read(tmp_path / "log.csv")
    assert "never closed" in problem


def test_columns_padded_with_spaces(read, tmp_path):
    (tmp_path / "log.txt").write_text(" user_id  timestamp channel\n 001 19970101   a\n")
    assert read(tmp_path / "log.txt") == [["001", "1997-01-01 00:00:00", "a"]]


def test_files_in_a_folder_are_matched_by_name_and_may_be_compressed(read, tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(lines([HEADER, *ROWS[:2]]).encode()))
    reversed_rows = lines([row[::-1] for row in (["User ID", *HEADER[1:]], *ROWS[2:])], "\t")
    (tmp_path / "b.tsv.bz2").write_bytes(bz2.compress(reversed_rows.encode()))
    (tmp_path / "_SUCCESS").write_text("")
    assert read(tmp_path) == ROWS
    assert read(tmp_path / "*.{csv,x}.gz") == ROWS[:2]

    (tmp_path / "c.csv").write_text(lines([HEADER[:2], ROWS[0][:2]]))
    with pytest.raises(PmtaError, match=r"c\.csv has 0 columns of that name"):
        read(tmp_path)


@pytest.mark.parametrize("format", ["parquet", "orc", "json", "csv"])
def test_a_partitioned_folder_of_any_format(spark, read, tmp_path, format):
    writer = spark.createDataFrame(ROWS, HEADER).write.partitionBy("user_id")
    writer.format(format).option("header", True).save(str(tmp_path / "log"))
    assert read(tmp_path / "log") == ROWS
    assert read(tmp_path / "log" / "user_id=00*") == ROWS[:1]


def test_a_catalog_table(spark, read):
    spark.createDataFrame(ROWS, HEADER).write.saveAsTable("default.ad_log")
    assert read("default.ad_log") == ROWS


def test_json_lines_with_nested_fields_and_a_broken_line(read, tmp_path):
    event = {"user": {"id": 12345678901234567890}, "timestamp": 1710408600, "channel": "a"}
    (tmp_path / "log.jsonl").write_text(json.dumps(event) + '\n{"user": \n')
    broken, good = read(tmp_path / "log.jsonl", columns={"user_id": "user.id"})
    assert good == ["12345678901234567890", "2024-03-14 09:30:00", "a"]
    assert "not a JSON object" in broken


@pytest.mark.parametrize("unit", ["ns", "us"])
@pytest.mark.parametrize("stored_zone", [None, "Europe/Paris"])
def test_parquet_times_with_and_without_a_zone(read, tmp_path, unit, stored_zone):
    times = pd.to_datetime([ROWS[0][1]]).as_unit(unit).tz_localize(stored_zone)
    pd.DataFrame({"user_id": [7.0], "timestamp": times, "channel": "a"}).to_parquet(
        tmp_path / "log"
    )
    assert read(tmp_path / "log", zone="Europe/Paris") == [["7", ROWS[0][1], "a"]]


def test_a_filter_compares_text_as_numbers(read, tmp_path):
    (tmp_path / "log.csv").write_text(
        lines([[*HEADER, "cost"], [*ROWS[0], "0.5"], [*ROWS[1], "0"]])
    )
    assert read(tmp_path / "log.csv", where="cost > 0") == [ROWS[0], "filtered: by `where`"]


@pytest.mark.parametrize(
    ("name", "content", "source", "message"),
    [
        ("log.csv", "cookie,timestamp,channel\n", {}, "exposures.columns.user_id=cookie"),
        ("log.csv", lines(), {"where": "chanel = 'a'"}, "exposures.where.*chanel"),
        ("log.csv", lines(), {"columns": {"channel": "upper("}}, "exposures.columns.channel"),
        ("log.csv", "user_id,timestamp,channel,Channel\n", {}, "2 columns of that name"),
        ("log.csv", "\n", {}, "empty"),
        ("log.csv", lines(ROWS), {}, "needs a header"),
        ("log.csv", lines(), {"time_format": "YYYY-MM-DD"}, "must be a Spark pattern"),
        ("log.json", '{\n "a": 1\n}\n{\n "a": 2\n}\n', {}, "each on one line"),
        ("log.xlsx", "PK", {}, "Save the sheet as CSV"),
        ("log.parquet", "PAR1 cut short", {}, "damaged"),
        ("log.csv.gz", "not gzip", {}, "cannot be read"),
        ("other.csv", None, {}, "not found"),
    ],
)
def test_a_bad_input_is_explained(read, tmp_path, name, content, source, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(PmtaError, match=message):
        read(tmp_path / name, **source)


def test_parquet_files_with_different_columns_are_all_read(read, tmp_path):
    pd.DataFrame(ROWS[:1], columns=HEADER).drop(columns="channel").to_parquet(
        tmp_path / "a.parquet"
    )
    pd.DataFrame(ROWS[1:], columns=HEADER).to_parquet(tmp_path / "b.parquet")
    assert read(tmp_path) == [[*ROWS[0][:2], "(not set)"], *ROWS[1:]]


def test_a_delta_tables_files_are_not_read_as_they_lie(read, tmp_path):
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(PmtaError, match="is a delta table"):
        read(tmp_path / "date=2025-*")


def test_arithmetic_is_not_taken_for_a_column_name(read, tmp_path):
    (tmp_path / "log.csv").write_text(lines([HEADER, ["7", ROWS[0][1], "a"]]))
    assert read(tmp_path / "log.csv", columns={"user_id": "-user_id"})[0][0] == "-7"
