"""What a scheduled job relies on: resuming, daily windows, the catalog and pruning."""

import json
import re
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from logs import at, conversion_table, credit_of, touch_table
from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.cluster import configured
from pmta_spark.lake import retention
from pmta_spark.lake.manifest import Attempt

RELEASED = Path(__file__).with_name("released")


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "ads.csv").write_text("user_id,timestamp,channel\nsecret-user,2025-03-01,Email\n")
    (tmp_path / "orders.csv").write_text("user_id,timestamp\nsecret-user,2025-03-02\n")
    logs = "--exposures", tmp_path / "ads.csv", "--conversions", tmp_path / "orders.csv"
    return *logs, "--output", tmp_path / "out", "--models=linear"


def attempts(tmp_path, stage):
    return len(list(tmp_path.glob(f"out/runs/*/{stage}-*")))


def fail_to_attribute(pmta, flags):
    """A file stands where Spark must write a table."""
    write = Attempt.write_table

    def obstructed(attempt, name, *rows, **options):
        if name == "credit_by_date":
            (attempt.location / name).write_text("")
        return write(attempt, name, *rows, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Attempt, "write_table", obstructed)
        with pytest.raises(Exception, match="already exists"):
            pmta("run", *flags)


def test_a_failed_write_leaves_the_earlier_result_and_the_retry_resumes(pmta, flags, tmp_path):
    assert pmta("run", *flags)[0] == 0
    (tmp_path / "orders.csv").write_text("user_id,timestamp,value\nsecret-user,2025-03-03,7\n")
    fail_to_attribute(pmta, flags)
    assert credit_of(pmta_spark.open_results(tmp_path / "out"), "linear", "value") == {"Email": 1}
    assert re.search("failed .* AnalysisException", pmta("runs", "--output", tmp_path / "out")[1])

    code, _, progress = pmta("run", *flags)
    assert (code, "resuming run" in progress, attempts(tmp_path, "sessionize")) == (0, True, 2)
    assert credit_of(pmta_spark.open_results(tmp_path / "out"), "linear", "value") == {"Email": 7}
    kept = [file.read_text() for file in tmp_path.glob("out/runs/*/*/*.*")]
    assert not any("secret-user" in text for text in [progress, *kept])


def test_a_run_is_not_resumed_once_its_input_has_changed(pmta, flags, tmp_path):
    fail_to_attribute(pmta, flags)
    (tmp_path / "ads.csv").write_text("user_id,timestamp,channel\nsecret-user,2025-03-01,Video\n")
    assert pmta("run", *flags)[0] == 0
    assert credit_of(pmta_spark.open_results(tmp_path / "out"), "linear") == {"Video": 1}


def test_a_filter_on_ids_and_credentials_stay_out_of_manifests(pmta, flags, tmp_path):
    private = "exposures.where=user_id != 'ann@example.com'", "exposures.options.passphrase=hush"
    assert pmta("sessionize", *flags, *(f"--set={setting}" for setting in private))[0] == 0
    assert pmta("attribute", *flags, f"--set={private[0]}")[0] == 0
    assert not re.search(
        "ann@|hush", "".join(file.read_text() for file in tmp_path.rglob("*.json"))
    )


def test_a_day_that_has_not_landed_is_not_published(pmta, flags):
    code, _, error = pmta("run", *flags, "--as-of=2025-03-03", "--set=max_silence_hours=24")
    assert (code, "Wait for the rest to land" in error) == (2, True)


def test_a_stage_does_not_quietly_build_on_inputs_that_have_changed(pmta, flags, tmp_path):
    run_id = pmta("sessionize", *flags)[1].strip()
    (tmp_path / "orders.csv").write_text("user_id,timestamp\n")
    code, _, error = pmta("fit", *flags)
    assert (code, "conversions have changed" in error) == (2, True)
    assert pmta("fit", *flags, "--run-id", run_id)[0] == 0


def test_held_stages_are_seen_only_once_published(pmta, flags, tmp_path):
    assert pmta("attribute", *flags, "--set=hold=true")[0] == 0
    assert "no complete run" in pmta("show", "channel_credit", "--output", tmp_path / "out")[2]
    assert pmta("predict", *flags, "--set=hold=true", "--set=horizon_days=3")[0] == 0
    assert pmta("report", *flags, "--set=hold=true")[0] == 0
    assert pmta("publish", "--output", tmp_path / "out")[0] == 0
    assert credit_of(pmta_spark.open_results(tmp_path / "out"), "linear") == {"Email": 1}


@pytest.mark.parametrize("as_table", [False, True])
def test_a_daily_run_reads_few_dates_and_gives_the_same_credit(
    spark, campaign, campaign_run, tmp_path, as_table
):
    dated = spark.read.parquet(str(campaign[0])).withColumn("date", F.to_date("timestamp"))
    writer = dated.coalesce(1).write.partitionBy("date").option("path", str(tmp_path / "ads"))
    writer.mode("overwrite").saveAsTable("dated_ads")
    for pattern in ("date=2025-05-[01]*/*.parquet", "date=2025-06-2[7-9]/*.parquet"):
        for file in (tmp_path / "ads").glob(pattern):
            file.write_text("A run that opened this would fail.")
    window = {
        "model": str(campaign_run.output / campaign_run.stages["fit"].folder),
        "since": "2025-06-21",
        "as_of": "2025-06-25",
    }
    window["exposures.partition"] = "date" if as_table else None
    log = "dated_ads" if as_table else tmp_path / "ads"
    daily = pmta_spark.run(
        spark, log, campaign[1], output=tmp_path / "out", settings=window, stages=["attribute"]
    )

    found, whole = (
        run.to_pandas("credit_by_date")
        .astype({"date": str})
        .set_index(["date", "model", "channel"])
        .conversions.sort_index()
        for run in (daily, campaign_run)
    )
    assert found.to_dict() == pytest.approx(whole["2025-06-21":"2025-06-24"].to_dict(), rel=1e-9)


def test_a_fit_on_recent_dates_finds_the_same_rates(spark, campaign, tmp_path):
    settings = {"since": "2025-06-10", "lookback_days": 14, "models": "pmta"}
    recent = pmta_spark.run(spark, *campaign, output=tmp_path, settings=settings, stages=["fit"])
    assert recent.stages["sessionize"].details["inputs"]["exposures"]["filtered"] > 30_000
    search = recent.to_pandas("channel_effects").set_index("channel").loc["Paid search"]
    assert search.rate == pytest.approx(0.125, rel=0.2)


@pytest.fixture
def a_year_on(monkeypatch):
    """Call it, and pruning finds every run old."""

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=365)

    return lambda: monkeypatch.setattr(retention, "datetime", Later)


def test_the_catalog_replaces_dates_and_pruning_keeps_what_it_points_at(
    spark, pmta, a_year_on, tmp_path
):
    output = tmp_path / "it's ${out}"
    touches = touch_table(spark, [(user, 1, "a") for user in "uvw"])

    def publish(run_id, orders, first, end):
        dates = {"from": at(24 * first), "as_of": at(24 * end), "run_id": run_id}
        settings = dates | {"models": "linear", "catalog": "daily"}
        pmta_spark.run(
            spark, touches, conversion_table(spark, orders), output=output, settings=settings
        )
        rows = spark.sql("SELECT day(date), sum(value) FROM daily.credit_by_date GROUP BY 1")
        return dict(map(tuple, rows.collect()))

    assert publish("first", [("u", 2, 10), ("v", 26, 20)], 0, 2) == {1: 10, 2: 20}
    assert publish("replaced", [("v", 26, 20), ("w", 50, 5)], 1, 3) == {1: 10, 2: 20, 3: 5}
    assert publish("cancelled", [("w", 50, 7)], 1, 3) == {1: 10, 3: 7}
    assert pmta("report", "--output", output, "--run-id=replaced", "--catalog=daily")[0] == 0
    assert pmta("publish", "--output", output, "--run-id=replaced", "--catalog=daily")[0] == 0
    assert spark.sql("SELECT sum(value) FROM daily.touch_credit").first()[0] == 17
    assert publish("last", [], 3, 4) == {1: 10, 3: 7}

    assert "deleted" not in pmta("runs", "--output", output, "--prune")[1]
    a_year_on()
    (output / "runs/notes").mkdir()
    assert pmta("runs", "--output", output)[0] == 0
    assert (output / "runs/replaced").exists()
    assert pmta("runs", "--output", output, "--prune")[0] == 0
    assert {run.name for run in (output / "runs").iterdir()} == {
        "first",
        "cancelled",
        "last",
        "notes",
    }
    assert not list(output.glob("runs/first/sessionize-*"))
    assert pmta("runs", "--output", output, "--prune")[0] == 0
    spark.catalog.refreshTable("daily.touch_credit")
    assert spark.sql("SELECT sum(value) FROM daily.touch_credit").first()[0] == 17


def test_a_table_that_is_not_ours_is_left_alone(spark, pmta, flags):
    spark.sql("CREATE DATABASE theirs")
    spark.sql("CREATE TABLE theirs.touch_credit USING parquet AS SELECT 1 AS kept")
    code, _, error = pmta("run", *flags, "--catalog=theirs")
    assert (code, "does not belong" in error) == (2, True)
    assert spark.table("theirs.touch_credit").first().kept == 1


def test_pruning_keeps_the_models_that_are_in_use(pmta, flags, a_year_on, tmp_path):
    output = tmp_path / "out"
    for run_id, as_of in (("unused", 3), ("used", 4), ("newest", 6)):
        assert pmta("fit", *flags, "--run-id", run_id, f"--as-of=2025-03-0{as_of}")[0] == 0
    assert pmta("run", *flags, "--run-id=scored", "--as-of=2025-03-05", "--model", output)[0] == 0
    a_year_on()
    assert pmta("runs", "--output", output, "--prune")[0] == 0
    assert {run.name for run in (output / "runs").iterdir()} == {"used", "newest", "scored"}


def test_the_sessions_ansi_mode_changes_nothing(spark, tmp_path):
    """Spark 4 has it on, and 3.5 off. The rest of the suite runs under the default."""
    opposite = str(spark.conf.get("spark.sql.ansi.enabled") != "true").lower()
    touches = spark.createDataFrame(
        [("u", "2025-03-01", "a"), ("v", "2025-13-45", "b")],
        "user_id string, timestamp string, channel string",
    )
    settings = {"model": str(RELEASED / "0.1.0"), "max_rejected_share": 0.5}
    with configured(spark, {"spark.sql.ansi.enabled": opposite}):
        logs = touches.withColumn("site", F.lit("x")), conversion_table(spark, [("u", 30)])
        results = pmta_spark.run(spark, *logs, output=tmp_path, settings=settings)
        assert spark.conf.get("spark.sql.ansi.enabled") == opposite
    assert sum(credit_of(results).values()) == pytest.approx(1)
    assert len(results.to_pandas("rejected_rows")) == 1


@pytest.mark.parametrize("release", sorted(folder.name for folder in RELEASED.glob("[0-9]*")))
def test_what_a_release_stored_still_opens(spark, pmta, tmp_path, release):
    output = Path(shutil.copytree(RELEASED / release, tmp_path / "out"))
    for run_id in ("attribution", "forecast"):
        results = pmta_spark.open_results(output, run_id)
        for stage in results.stages.values():
            assert {name: len(results.to_pandas(name)) for name in stage.tables} == stage.tables
    stored, forecast = (
        pmta_spark.open_results(output, name) for name in ("attribution", "forecast")
    )

    # Its models, on its paths, give its answers.
    for stage in ("attribute", "predict"):
        code, _, error = pmta(stage, "--output", output, "--run-id", "attribution")
        assert code == 0, error
    again = pmta_spark.open_results(output, "attribution")
    assert "report.html" in again.contents
    for model in json.loads(stored.location("model.json").read_bytes())["models"]:
        assert credit_of(again, model) == pytest.approx(credit_of(stored, model))
    chances = (run.to_pandas("predictions").probability.sum() for run in (again, stored))
    assert next(chances) == pytest.approx(next(chances))

    clicks = forecast.to_spark(spark, "forecasts").withColumnRenamed("click_time", "timestamp")
    fresh = pmta_spark.forecast(
        spark, clicks, output=tmp_path / "fresh", settings={"model": str(output)}
    )
    assert (
        fresh.to_pandas("forecast_total").expected_remaining[0]
        > forecast.to_pandas("forecast_total").expected_remaining[0]
    )
