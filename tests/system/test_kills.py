"""Kill a real driver at twenty moments, and run two at once."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from programs import kill, running, spark_environment, wait_until

import pmta_spark

# When each of these appears. A driver resumes at that stage, so that it gets there soon.
MOMENTS = [
    *("sessionize-*", "sessionize-*/rejected_rows/_SUCCESS", "sessionize-*/paths/_temporary"),
    *("sessionize-*/paths/**/part-*", "sessionize-*/paths/_SUCCESS", "sessionize-*/manifest.json"),
    *("fit-*", "fit-*/model.json", "fit-*/manifest.json"),
    *("predict-*", "predict-*/predictions/**/part-*", "predict-*/predictions/_SUCCESS"),
    *("attribute-*", "attribute-*/touch_credit/**/part-*", "attribute-*/credit_by_date/_SUCCESS"),
    *("attribute-*/channel_credit", "attribute-*/manifest.json"),
    *("report-*/report.html", "report-*/manifest.json", "publish-*"),
]
STAGES = ["sessionize", "fit", "predict", "attribute", "report", "publish"]
TABLES = ["paths", "channel_effects", "predictions", "touch_credit", "channel_credit", "what_if"]


def flags(campaign, output, run_id, as_of):
    logs = "--exposures", campaign[0], "--conversions", campaign[1]
    quick = "--models=pmta", "--set=horizon_days=30", "--set=fit.tolerance=1"
    return ["run", *logs, *quick, "--output", output, "--run-id", run_id, "--as-of", as_of]


def driver(*arguments):
    return [sys.executable, "-m", "pmta_spark", *arguments, "--set=spark.spark.driver.memory=1g"]


def seen(output, run_id=None):
    """What a reader gets who asks for each table in turn."""
    runs = {name: pmta_spark.open_results(output, run_id, having=name) for name in TABLES}
    tables = {name: results.to_pandas(name) for name, results in runs.items()}
    sums = {name: table.select_dtypes("number").sum().sum() for name, table in tables.items()}
    assert (
        b"</html>" in pmta_spark.open_results(output, run_id).location("report.html").read_bytes()
    )
    return pytest.approx(sums)


@pytest.fixture(scope="module")
def reference(spark, campaign, tmp_path_factory):
    """An earlier run and a later one, neither disturbed."""
    output = tmp_path_factory.mktemp("reference")
    for run_id, as_of in (("earlier", "2025-05-15"), ("later", "2025-05-20")):
        quick = {"models": "pmta", "horizon_days": 30, "fit.tolerance": 1}
        pmta_spark.run(
            spark, *campaign, output=output, settings=quick | {"run_id": run_id, "as_of": as_of}
        )
    assert seen(output, "earlier") != seen(output, "later").expected
    return output


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_driver_harms_no_reader_and_a_retry_completes(
    pmta, campaign, reference, tmp_path, moment
):
    output = Path(shutil.copytree(reference, tmp_path / "out"))
    run, stage = output / "runs/later", moment.partition("-")[0]
    for undone in STAGES[STAGES.index(stage) :]:
        shutil.rmtree(*run.glob(f"{undone}-*"))
    arguments = flags(campaign, output, "later", "2025-05-20")

    def has_come():
        try:
            return any(run.glob(moment))
        except FileNotFoundError:  # Spark moved a folder while it was being listed.
            return False

    with running(driver(*arguments), tmp_path / "driver.log", spark_environment()) as process:
        wait_until(has_come, every=0.001)
        kill(process)

    # The last moments are a millisecond from the end, and the driver may get there first.
    has_ended = any(file.stat().st_size for file in run.glob("publish-*/manifest.json"))
    assert not has_ended or moment in MOMENTS[-4:]
    assert seen(output).expected == seen(reference, "later" if has_ended else "earlier")
    code, _, error = pmta(*arguments)
    assert code == 0, error
    assert seen(output).expected == seen(reference, "later")
    assert seen(output, "earlier").expected == seen(reference, "earlier")


def test_two_drivers_at_once_under_one_run_id(campaign, reference, tmp_path):
    output = tmp_path / "out"
    shutil.copytree(reference / "runs/earlier", output / "runs/earlier")
    times = pd.to_datetime(pd.read_parquet(campaign[1]).timestamp, utc=True)
    with ExitStack() as stack:
        drivers = [
            stack.enter_context(
                running(
                    driver(*flags(campaign, output, "both", as_of)),
                    tmp_path / f"{as_of}.log",
                    spark_environment(),
                )
            )
            for as_of in ("2025-05-20", "2025-05-19")
        ]

        def are_done():
            results = pmta_spark.open_results(output)
            assert {stage.as_of for stage in results.stages.values()} == {results.published.as_of}
            conversions = times < pd.Timestamp(results.published.as_of)
            assert results.to_pandas("touch_credit").credit.sum() == pytest.approx(
                conversions.sum()
            )
            return all(process.poll() is not None for process in drivers)

        wait_until(are_done, 400)
    assert [process.returncode for process in drivers] == [0, 0]
    assert seen(output).expected == seen(reference, "later")
