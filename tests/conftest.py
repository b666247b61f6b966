import os
from pathlib import Path

import pytest
from hypothesis import settings
from logs import LIVELY_CHANNELS

import pmta_spark
from pmta_spark.session import start_session

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests end before the optimising compiler has paid for itself.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m")

REAL_DATA = Path(os.environ.get("PMTA_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_itemcollected(item):
    """So that `-m spark` chooses the tests that use that fixture."""
    for fixture in {"spark", "real_data"}.intersection(item.fixturenames):
        item.add_marker(fixture)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = start_session(
        {
            "spark.master": "local[2]",
            "spark.driver.memory": "2g",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
            # Results must not depend on the session's zone, so the tests use an odd one.
            "spark.sql.session.timeZone": "Asia/Kathmandu",
            "spark.sql.execution.arrow.pyspark.enabled": "true",
        }
    )
    yield session
    session.stop()


@pytest.fixture(scope="session")
def real_data():
    """Public files whose licences do not allow a copy here."""

    def find(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"{name} is not in {REAL_DATA}; set PMTA_TEST_DATA to its folder")
        return REAL_DATA / name

    return find


@pytest.fixture(scope="session")
def campaign(spark, tmp_path_factory):
    """A small simulated campaign in Parquet, with five times the demo's conversion rates."""
    folder = tmp_path_factory.mktemp("campaign")
    tables = pmta_spark.simulate(
        spark, seed=1, users=12_000, channels=LIVELY_CHANNELS, organic_per_day=0.002
    )
    for name, table in zip(("exposures", "conversions"), tables, strict=True):
        table.write.parquet(str(folder / name))
    return folder / "exposures", folder / "conversions"


@pytest.fixture(scope="session")
def campaign_run(spark, campaign, tmp_path_factory):
    return pmta_spark.run(spark, *campaign, output=tmp_path_factory.mktemp("run"))


@pytest.fixture
def pmta(spark, capsys):
    """Call the command line in this process. Gives the exit code, standard output and error."""
    from pmta_spark import session
    from pmta_spark.cli import main

    def call(*arguments):
        code = 0
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(session, "start_session", lambda overrides=None: spark)
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as ending:
                code = ending.code
        return code, *capsys.readouterr()

    return call
