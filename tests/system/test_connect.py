"""The Python API against a Spark Connect server, which offers no RDD and no JVM."""

import sys

import pytest
from logs import credit_of
from programs import (
    LOOPBACK,
    SPARK_HOME,
    free_port,
    is_listening,
    output_of,
    running,
    spark_environment,
    wait_until,
)

import pmta_spark

CLIENT = """
import sys
import pmta_spark

exposures, conversions, spend = sys.argv[1:]
spark = pmta_spark.start_session()
assert "connect" in type(spark).__module__
before = sorted(spark.sql("SET").collect())
pmta_spark.run(
    spark, spark.read.parquet(exposures), conversions, spend=spend, output="run",
    settings={"models": "pmta,markov,linear", "fit.engine": "spark", "catalog": "ads"},
)
pmta_spark.run(
    spark, exposures, conversions, output="run", stages=["evaluate"],
    settings={"models": "simple_probability", "evaluate": {"folds": 2, "delay_curves": False}},
)
pmta_spark.forecast(spark, *pmta_spark.simulate(spark, "clicks", rows=5_000), output="forecast")
assert sorted(spark.sql("SET").collect()) == before
print(spark.sql("SELECT sum(credit) FROM ads.touch_credit WHERE model = 'pmta'").first()[0])
"""


def test_the_api_works_over_connect(campaign, campaign_run, tmp_path):
    port = free_port()
    server = [
        *(
            SPARK_HOME / "bin/spark-submit",
            "--master",
            "local[2]",
            "--conf",
            "spark.ui.enabled=false",
        ),
        *("--conf", f"spark.connect.grpc.binding.address={LOOPBACK}"),
        *("--conf", f"spark.connect.grpc.binding.port={port}"),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
    ]
    (tmp_path / "spend.csv").write_text(
        "date,channel,spend\n2025-05-01,email,9\n2025-06-01,Email,1\n"
    )
    with running(server, tmp_path / "server.log", spark_environment()):
        wait_until(lambda: is_listening(port))
        remote = spark_environment(SPARK_REMOTE=f"sc://{LOOPBACK}:{port}")
        printed = output_of(
            [sys.executable, "-c", CLIENT, *campaign, "spend.csv"], tmp_path, remote
        )

    results = pmta_spark.open_results(tmp_path / "run")
    assert credit_of(results) == pytest.approx(credit_of(campaign_run), rel=1e-5)
    assert float(printed) == pytest.approx(sum(credit_of(results).values()))
    assert results.to_pandas("budget").channel.tolist() == ["Email"]
    assert (
        pmta_spark.open_results(tmp_path / "run", having="evaluation")
        .to_pandas("evaluation")
        .value.notna()
        .any()
    )
    assert (
        pmta_spark.open_results(tmp_path / "forecast")
        .to_pandas("forecast_total")
        .expected_remaining[0]
        > 0
    )
