from datetime import datetime, timezone

import pytest

from pmta_spark.errors import PmtaError
from pmta_spark.settings.loading import load_settings, parse_assignment, read_config
from pmta_spark.stages.lineage import recorded


def from_flags(*assignments):
    return load_settings(*map(parse_assignment, assignments))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("lookback_day=3", "Did you mean 'lookback_days'"),
        ("fit.engin=spark", "Did you mean 'engine'"),
        ("fit.engine=gpu", "fit.engine: Input should be 'auto', 'spark' or 'driver'"),
        ("timezone=Europe/Pariss", "Did you mean 'Europe/Paris'"),
        ("lookback_days=-1", "lookback_days"),
        ("run_id=../elsewhere", "run_id"),
        ("lookback_days", "key=value"),
        ("conversions.columns.vaule=revenue", "Did you mean 'value'"),
        ("to=2025-06-31", "Setting to"),
        ("from=202506", "whole date"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(PmtaError, match=message):
        from_flags(assignment)


def test_later_layers_win_key_by_key():
    settings = load_settings({"exposures": {"where": "x", "path": "a"}}, {"exposures": "b"})
    assert (settings.exposures.where, settings.exposures.path) == ("x", "b")


def test_values_may_be_typed_as_people_type_them():
    settings = from_flags(
        "horizon_days=7",
        "exposures.separator=|",
        "features.rate=site,form",
        "exposures.columns.channel='Search'",
        "spark.spark.sql.shuffle.partitions=8",
    )
    assert (settings.horizon_days, settings.features.rate) == ([7], ["site", "form"])
    assert settings.exposures.columns == {"channel": "'Search'"}
    assert settings.exposures.separator == "|"
    assert settings.spark == {"spark.sql.shuffle.partitions": "8"}


@pytest.mark.parametrize("typed", ["2025-06-01", "20250601", "2025-05-31T22:00:00Z"])
def test_a_time_with_no_zone_is_in_the_timezone(typed):
    settings = from_flags(f"as_of={typed}", "timezone=Europe/Paris")
    assert settings.moment(settings.as_of) == datetime(2025, 5, 31, 22, tzinfo=timezone.utc)


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "bad.yaml").write_text("fit: [")
    with pytest.raises(PmtaError, match=r"bad\.yaml is not valid YAML"):
        read_config(str(tmp_path / "bad.yaml"))


def test_a_manifest_records_no_credentials():
    paths = {
        "exposures": {
            "path": "s3a://id:hunter2@bucket/x",
            "options": {"PWD": "hunter2", "user": "me"},
        },
        "views": "jdbc:databricks://host;UID=token;PWD=hunter2",
        "clicks": "jdbc:oracle:thin:me/hunter2@db",
    }
    kept = recorded(load_settings(paths))
    assert "hunter2" not in str(kept)
    assert (kept["exposures"]["path"], kept["exposures"]["options"]) == (
        "s3a://bucket/x",
        {"user": "me"},
    )
