"""The simulated logs that `make bench` times. Each is written once, and kept."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import pmta_spark
from pmta_spark.simulation.campaign import PRESETS
from pmta_spark.simulation.drawing import START
from pmta_spark.simulation.logs import simulate, spend_of


@dataclass(frozen=True)
class Log:
    preset: str
    rows: int
    lift: float = 1
    """A factor on every conversion rate."""
    format: str = "parquet"
    has_bot: bool = False
    """Whether one id has half the rows."""

    @property
    def name(self) -> str:
        traits = [f"lift-{self.lift:g}"] * (self.lift != 1) + ["bot"] * self.has_bot
        return "-".join([self.preset, str(self.rows), *traits, self.format])

    def written(self, folder: Path, seed: int) -> Path:
        home = folder / f"{self.name}-{seed}"
        if not (home / "spend" / "_SUCCESS").exists():
            # In a process of its own, so that no JVM is left to disturb the timings.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                process.submit(self._write, home, seed).result()
        return home

    def _write(self, home: Path, seed: int) -> None:
        spark = pmta_spark.start_session({"spark.sql.session.timeZone": "UTC"})
        usual = PRESETS[self.preset]().with_rows(self.rows // (1 + self.has_bot))
        campaign = usual.lifted(self.lift)
        exposures, conversions = simulate(spark, campaign, seed)
        if self.has_bot:
            exposures = exposures.union(_bot(exposures, self.rows // 2))
        for name, table in (("exposures", exposures), ("conversions", conversions)):
            table.write.save(str(home / name), self.format, "overwrite", header=True)
        stored = spark.read.load(str(home / "exposures"), self.format, header=True)
        spend_of(stored, campaign).write.parquet(str(home / "spend"), "overwrite")


def _bot(like: DataFrame, rows: int) -> DataFrame:
    stamps = like.sparkSession.range(rows).select(
        F.lit("0").alias("user_id"),
        F.timestamp_seconds(START.timestamp() + F.col("id") % 5_000_000).alias("timestamp"),
    )
    return stamps.crossJoin(like.drop("user_id", "timestamp").limit(1))
