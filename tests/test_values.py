"""Times, amounts and ids, as they are really written."""

from datetime import datetime

import pytest
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.lake.reading import from_frame
from pmta_spark.paths import problems
from pmta_spark.paths.checking import check_conversions
from pmta_spark.session import borrowed
from pmta_spark.settings import Input
from pmta_spark.stages.intake import take_in


@pytest.fixture
def parsed(spark):
    """What each of a column's values becomes, or its problem."""

    def parse(column, values, zone="UTC", **source):
        usual = {"user_id": "u", "timestamp": "2024-01-01", "value": "1"}
        rows = [
            usual | {column: value, "conversion_id": f"{i:03}"} for i, value in enumerate(values)
        ]
        with borrowed(spark, zone):
            table = from_frame("conversions", Input(**source), spark.createDataFrame(rows))
            checked = take_in(table, lambda t: check_conversions(t, "user_id", None), zone).checked
            wanted = F.unix_micros("timestamp") / 1e6 if column == "timestamp" else column
            found = checked.orderBy("conversion_id").select("problem", wanted).collect()
        return dict(zip(values, (problem or value for problem, value in found), strict=True))

    return parse


def seconds(text):
    return datetime.fromisoformat(f"{text}+00:00").timestamp()


def test_every_spelling_gives_the_same_instant(parsed):
    spellings = [
        *("1519675080", "1519675080000", "1519675080000000", "1519675080000000000", "1519675080.0"),
        *("2018-02-26T19:58:00Z", "2018-02-26 19:58:00.000+00:00", "2018-02-26 21:58:00+0200"),
        *("2018-02-26 19:58:00 UTC", "2018-02-26 19:58", "2018/2/26 19:58", "2018-2-26 7:58 PM"),
        *("2/26/2018 19:58", "2/26/18 7:58:00 pm", "26-Feb-18 19:58", "26 February 2018 19:58"),
        *("Feb 26, 2018, 7:58 PM", "Mon, 26 Feb 2018 19:58:00 GMT", " 2018-02-26 19:58:00,000 "),
        *("20180226195800", "201802261958", "20180226T195800Z", "43157.8319444444"),
    ]
    assert parsed("timestamp", spellings) == dict.fromkeys(spellings, seconds("2018-02-26 19:58"))


def test_short_times_and_typed_numbers(parsed):
    assert list(
        parsed("timestamp", ["2017-11-07 9:30", "19970101", "2017-11-07 12:05 AM"]).values()
    ) == [
        seconds("2017-11-07 09:30"),
        seconds("1997-01-01 00:00"),
        seconds("2017-11-07 00:05"),
    ]
    epochs = [1519675080 * 10**digits for digits in (0, 3, 6, 9)]
    assert set(parsed("timestamp", epochs).values()) == {1519675080}


def test_impossible_times_are_rejected_with_their_reason(parsed):
    expected = {
        "0": problems.EARLY_TIME,
        "1970-01-01 00:00:00": problems.EARLY_TIME,
        "2999-01-01": problems.FUTURE_TIME,
        "": problems.NO_TIME,
        **dict.fromkeys(
            ["12:30:00", "2024-02-30", "24-01-05", "soon", "1.7E+12"], problems.BAD_TIME
        ),
    }
    assert parsed("timestamp", list(expected)) == expected


def test_day_against_month_is_settled_by_the_column_or_by_a_setting(parsed):
    first_of_february = seconds("2024-02-01 00:00")
    assert parsed("timestamp", ["01.02.2024", "13.02.2024"])["01.02.2024"] == first_of_february
    assert parsed("timestamp", ["2/1/2024"], day_first=False) == {"2/1/2024": first_of_february}
    assert parsed("timestamp", ["1|2|24"], time_format="d|M|yy") == {"1|2|24": first_of_february}
    for unsettled in (["1/2/2024"], ["13/2/2024", "2/13/2024"]):
        with pytest.raises(PmtaError, match=r"conversions\.day_first"):
            parsed("timestamp", unsettled)


def test_local_times_are_read_in_the_timezone_across_a_clock_change(parsed):
    before, after = parsed(
        "timestamp", ["2024-03-31 01:30", "2024-03-31 03:30"], "Europe/Paris"
    ).values()
    assert (before, after) == (seconds("2024-03-31 00:30"), seconds("2024-03-31 01:30"))


def test_each_kind_of_value_has_its_rule(parsed):
    expected = {
        "1.234,50": 1234.5,
        "$12.00": 12,
        "1,234,567": 1234567,
        "1\u00a0234,5 EUR": 1234.5,
        "0.125": 0.125,
        "1e3": 1000,
        **dict.fromkeys(["NaN", "", "N/A"]),
        **dict.fromkeys(["-5", "(5.00)", "5-", "\u22125", "-$5"], problems.REFUND),
        **dict.fromkeys(["twelve", "Infinity", "1.2.3", "12%", "1e999"], problems.BAD_VALUE),
    }
    assert parsed("value", list(expected)) == expected
    assert list(parsed("value", [float("nan"), float("inf")]).values()) == [
        None,
        problems.BAD_VALUE,
    ]


def test_an_unclear_mark_is_settled_by_the_column_or_by_a_setting(parsed):
    assert parsed("value", ["1.234", "2,5"])["1.234"] == 1234
    assert parsed("value", ["1.234", "2.5"])["1.234"] == 1.234
    assert parsed("value", ["1,234"], decimal=".") == {"1,234": 1234}
    with pytest.raises(PmtaError, match=r"conversions\.decimal"):
        parsed("value", ["1,234", "15"])


def test_placeholder_ids_are_no_ids_and_rounded_ones_are_rejected(parsed):
    blanks = ["", " ", "null", "00000000-0000-0000-0000-000000000000"]
    assert set(parsed("user_id", blanks).values()) == {None}
    assert parsed("user_id", [7.0, 1e18]) == {7.0: "7", 1e18: problems.ROUNDED_ID}
