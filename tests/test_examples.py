"""Each example's settings, on a small made-up file in that export's documented shape."""

import gzip
import json
from pathlib import Path

import pytest
from logs import credit_of

import pmta_spark
from pmta_spark.settings.loading import read_config

EXAMPLES = Path(__file__).parents[1] / "conf" / "examples"
MICROS = 1_710_000_000_123_456
HOUR = 3_600_000_000


@pytest.fixture
def value_by_channel(spark, tmp_path):
    def run(example, **inputs):
        settings = read_config(str(EXAMPLES / f"{example}.yaml")) | {"models": "last_touch"}
        results = pmta_spark.run(spark, output=tmp_path / "out", settings=settings, **inputs)
        return credit_of(results, "last_touch", "value")

    return run


def write(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def test_ga4(value_by_channel, tmp_path):
    def event(name, user, hours, **fields):
        return {
            "event_date": "20240309",
            "event_timestamp": str(MICROS + hours * HOUR),
            "event_name": name,
            "event_params": [{"key": "ga_session_id", "value": {"int_value": "1"}}],
            "user_pseudo_id": user,
            "device": {"category": "mobile"},
            "traffic_source": {"source": "first-ever", "medium": "referral"},
        } | fields

    paid = {"manual_source": "google", "manual_medium": "cpc", "gclid": "abc"}
    order = {"transaction_id": "T1", "purchase_revenue": 59.125}
    events = [
        event("session_start", "1317354717.1641321280", 0, collected_traffic_source=paid),
        event("page_view", "1317354717.1641321280", 1),
        event("purchase", "1317354717.1641321280", 2, ecommerce=order),
        event("purchase", "1317354717.1641321280", 3, ecommerce=order),
        event("session_start", "1317354717.164132128", 1),
        event(
            "purchase",
            "1317354717.164132128",
            2,
            ecommerce={"transaction_id": "(not set)", "purchase_revenue": 5},
        ),
    ]
    file = write(tmp_path / "events_20240309.json.gz", "\n".join(map(json.dumps, events)))
    assert value_by_channel("ga4", exposures=file, conversions=file) == {
        "Paid search": 59.125,
        "Direct": 5,
    }


def test_campaign_manager(value_by_channel, tmp_path):
    header = "Event Time,User ID,Advertiser ID,Campaign ID,Placement ID,Event Type,Event Sub-Type"
    files = {
        "impression": f"{header}\n{MICROS},CAESEa,1,10,5,VIEW,VIEW\n{MICROS},0,1,10,5,VIEW,VIEW\n",
        "click": f"{header}\n{MICROS + HOUR},CAESEa,1,20,6,CLICK,CLICK\n",
        "activity": f"{header},Activity ID,Total Revenue\n"
        f"{MICROS + 2 * HOUR},CAESEa,1,20,6,CONVERSION,POSTCLICK,123,40.5\n"
        f"{MICROS + 2 * HOUR},0,1,,,,,123,7\n",
    }
    for kind, text in files.items():
        write(tmp_path / f"dcm_account1_{kind}_2024030916_20240310_010203_99.csv.gz", text)
    globs = (tmp_path / f"*_{kind}_*.csv.gz" for kind in files)
    inputs = dict(zip(("views", "clicks", "conversions"), globs, strict=True))
    assert value_by_channel("campaign_manager", **inputs) == {"20": 40.5, "(no touch)": 7}


def test_snowplow(value_by_channel, tmp_path):
    file = write(
        tmp_path / "events.tsv",
        "event\tdomain_userid\tderived_tstamp\tmkt_medium\trefr_medium\ttr_orderid\ttr_total\n"
        "page_view\td1\t2024-03-09 10:00:00.120\temail\tunknown\t\t\n"
        "page_view\td1\t2024-03-09 10:01:00.450\t\tinternal\t\t\n"
        "transaction\td1\t2024-03-09 10:05:00.007\t\t\to-1\t19.99\n",
    )
    assert value_by_channel("snowplow", exposures=file, conversions=file) == {"email": 19.99}


def test_criteo_attribution(value_by_channel, tmp_path):
    rows = [
        "timestamp uid campaign conversion conversion_timestamp conversion_id attribution click",
        "0 20073966 22589171 0 -1 -1 0 0",
        "2 24607497 884761 1 1449193 3063962 0 0",
        "900 24607497 18975823 1 1449193 3063962 1 1",
    ]
    file = write(tmp_path / "criteo.tsv.gz", "\n".join(rows).replace(" ", "\t"))
    assert value_by_channel("criteo_attribution", exposures=file, conversions=file) == {
        "18975823": 1
    }


def test_cookie_events(value_by_channel, tmp_path):
    file = write(
        tmp_path / "attribution data.csv",
        "cookie,time,interaction,conversion,conversion_value,channel\n"
        "00000FkC,2018-07-03T13:02:11Z,impression,0,0.0,Instagram\n"
        "00000FkC,2018-07-17T19:15:07Z,conversion,1,6.5,Online Display\n",
    )
    assert value_by_channel("cookie_events", exposures=file, conversions=file) == {
        "Online Display": 6.5
    }
