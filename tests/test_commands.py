"""The command line and the Python API, and what they publish."""

import json
import os
import subprocess
import sys

import pytest
from logs import at, conversion_table, credit_of, touch_table

import pmta_spark
from pmta_spark import session
from pmta_spark.cluster import configured
from pmta_spark.stages.starting import SMALL_LOG_CONFIG, session_for


def inputs(campaign):
    return "--exposures", campaign[0], "--conversions", campaign[1]


def shown(pmta, table, output, *flags):
    code, out, error = pmta("show", table, "--output", output, "--format", "json", *flags)
    assert code == 0, error
    return json.loads(out)


def in_new_process(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_demo_prints_the_truth_beside_the_models(pmta, tmp_path):
    code, out, error = pmta("demo", "--output", tmp_path, "--rows", 50_000)
    assert code == 0, error
    assert out.splitlines()[2].split() == ["channel", "truth", "pmta", "last_touch"]
    assert "Misallocated credit" in out
    assert "sessionize" in error


def test_simulate_never_overwrites(pmta, tmp_path):
    assert pmta("simulate", "--output", tmp_path, "--rows", 100)[0] == 0
    code, _, error = pmta("simulate", "--output", tmp_path, "--rows", 100)
    assert (code, "nothing is overwritten" in error) == (2, True)


def test_stages_one_at_a_time_give_the_whole_runs_answer(pmta, campaign, campaign_run, tmp_path):
    assert pmta("sessionize", *inputs(campaign), "--output", tmp_path)[0] == 0
    code, _, error = pmta("fit", "--output", tmp_path, "--set", "lookback_days=7")
    assert (code, "lookback_days was 30" in error) == (2, True)
    for stage in ("fit", "attribute"):
        assert pmta(stage, "--output", tmp_path)[0] == 0
    rows = shown(pmta, "channel_credit", tmp_path)
    credit = {row["channel"]: row["conversions"] for row in rows if row["model"] == "pmta"}
    assert credit == pytest.approx(credit_of(campaign_run))


def test_a_saved_model_scores_another_log(spark, campaign_run, tmp_path):
    touches = [("u", 1.001, "Paid search"), ("u", 1.5, "Control"), ("u", 1.6, "never seen")]
    tables = touch_table(spark, touches), conversion_table(spark, [("u", 2.001)])
    settings = {"model": str(campaign_run.location("model.json"))}
    credit = credit_of(pmta_spark.run(spark, *tables, output=tmp_path, settings=settings))
    assert credit["Paid search"] > credit["never seen"] > credit["Control"]

    with pytest.raises(pmta_spark.PmtaError, match="lookback_days was 30"):
        pmta_spark.run(spark, *tables, output=tmp_path, settings=settings | {"lookback_days": 3})


def test_a_fit_that_did_not_converge_publishes_nothing(pmta, campaign, tmp_path):
    code, out, error = pmta(
        "run", *inputs(campaign), "--output", tmp_path, "--set", "fit.max_passes=3"
    )
    assert (code, out) == (2, "")
    assert "did not converge" in error
    assert not list(tmp_path.rglob("model.json"))
    assert "no complete run" in pmta("show", "paths", "--output", tmp_path)[2]


def test_latest_is_the_greatest_as_of_with_a_whole_manifest(spark, tmp_path):
    tables = touch_table(spark, [("u", 1, "a")]), conversion_table(spark, [("u", 2)])
    for run_id, as_of in (("later", 20), ("earlier", 10)):
        settings = {"run_id": run_id, "as_of": at(as_of)}
        pmta_spark.run(spark, *tables, output=tmp_path, settings=settings, stages=["sessionize"])
    assert pmta_spark.open_results(tmp_path).run_id == "later"

    (manifest,) = tmp_path.glob("runs/later/publish-*/manifest.json")
    manifest.write_text(manifest.read_text()[:-10])
    assert pmta_spark.open_results(tmp_path).run_id == "earlier"


def test_the_api_leaves_the_session_as_it_was(spark, tmp_path):
    tables = touch_table(spark, [("u", 1, "a")]), conversion_table(spark, [("u", 2)])
    before = sorted(spark.sql("SET").collect())
    settings = {"models": "last_touch", "timezone": "Europe/Paris"}
    pmta_spark.run(spark, *tables, output=tmp_path / "a [b]", settings=settings)
    assert sorted(spark.sql("SET").collect()) == before


def test_help_and_show_load_no_spark(campaign_run):
    process = in_new_process(
        "import sys; from pmta_spark.cli import main; main(['--help']); "
        f"main(['show', 'channel_effects', '--output', '{campaign_run.output}']); "
        "sys.exit('pyspark' in sys.modules)"
    )
    assert (process.returncode, "Paid search" in process.stdout) == (0, True), process.stderr


def test_missing_java_gets_one_line(tmp_path):
    code = f"from pmta_spark.cli import main; main(['demo', '--output', '{tmp_path}'])"
    process = in_new_process(code, PATH="", JAVA_HOME="")
    assert process.returncode == 2
    (line,) = process.stderr.splitlines()
    assert "apt install openjdk-17" in line


@pytest.mark.parametrize(
    ("sizes", "is_small"),
    [([2**20, 100], True), ([2**30, 100], False), ([None, 100], False), ([], False)],
)
def test_only_logs_known_to_be_small_get_the_quick_start(monkeypatch, sizes, is_small):
    monkeypatch.setattr(session, "start_session", lambda config: config)
    logs = {str(number): size and {"bytes": size} for number, size in enumerate(sizes)}
    assert session_for(pmta_spark.Settings(), lambda: logs) == (
        SMALL_LOG_CONFIG if is_small else {}
    )


def test_the_quick_start_gives_the_same_answer(spark, campaign, campaign_run, tmp_path):
    of_sql = {key: str(value) for key, value in SMALL_LOG_CONFIG.items() if ".sql." in key}
    with configured(spark, of_sql):
        results = pmta_spark.run(spark, *campaign, output=tmp_path)
    assert credit_of(results) == pytest.approx(credit_of(campaign_run))
