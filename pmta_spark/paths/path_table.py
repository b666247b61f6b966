"""Aggregated paths, such as `a > b > a` with its conversions, value and non-converters."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pmta_spark.names import NOT_SET
from pmta_spark.paths import problems, sequences
from pmta_spark.paths.checking import ACCOUNTING, read_amount
from pmta_spark.paths.columns import CONTENT, FAULT, FILE, RawTable
from pmta_spark.paths.source import PathSource, ToSequences
from pmta_spark.paths.timeline import Timeline

TOTALS = {
    "conversions": "total_conversions",
    "value": "total_conversion_value",
    "non_converters": "total_null",
}
"""Each total's name here, and in ChannelAttribution, which is accepted too."""


def check_path_table(table: RawTable, timestamp: Column) -> DataFrame:
    """With no value a conversion is worth 1, and with no non-converters there are none."""
    path = F.trim(table.required("path").cast("string"))
    problem = (
        F.when(F.col(FAULT).isNotNull(), F.col(FAULT))
        .when(~table.is_wanted(), problems.EXCLUDED)
        .when(F.coalesce(path, F.lit("")) == "", problems.NO_PATH)
    )
    totals: dict[str, Column] = {}
    for name, other_name in TOTALS.items():
        given = table.optional(name if table.origin(name) else other_name)
        if given is None and name != "conversions":
            totals[name] = totals["conversions"] if name == "value" else F.lit(0.0)
            continue
        amount, checks = read_amount(table, table.required(name) if given is None else given)
        for condition, why in [*checks, (amount < 0, problems.NEGATIVE_TOTAL)]:
            problem = problem.when(condition, why)
        totals[name] = F.coalesce(amount, F.lit(0.0))
    problem = problem.when(
        (totals["conversions"] == 0) & (totals["value"] > 0), problems.UNEARNED_VALUE
    )
    trace = (problem, F.col(FILE), F.col(CONTENT), F.lit(None).cast("string"))
    columns = {
        "path": path,
        "timestamp": timestamp,
        **totals,
        **dict(zip(ACCOUNTING, trace, strict=True)),
    }
    return table.rows.select(*(column.alias(name) for name, column in columns.items()))


@dataclass(frozen=True)
class PathTable(PathSource):
    rows: DataFrame
    """`path` and the `TOTALS`."""
    timeline: Timeline

    @property
    def touch_columns(self) -> list[str]:
        return ["channel"]

    @property
    def touches(self) -> DataFrame:
        return self._nested.select(F.inline("touches"), "conversions", "non_converters")

    def _touch_weight(self) -> Column:
        return F.col("conversions") + F.col("non_converters")

    @property
    def conversions(self) -> DataFrame:
        return self._nested.where(F.col("conversions") > 0).withColumns(
            {
                "conversion_id": F.col("path"),
                "user_id": F.lit(None).cast("string"),
                "conversion_time": F.lit(None).cast("timestamp"),
            }
        )

    def sequence_rows(self) -> tuple[DataFrame, ToSequences]:
        return self._nested.withColumn("draw", F.hash("path").cast("long")), sequences.of_path_table

    @property
    def _nested(self) -> DataFrame:
        def touch(name: Column) -> Column:
            channel = F.when(F.trim(name) != "", F.trim(name)).otherwise(NOT_SET)
            return F.struct(
                channel.alias("channel"), F.lit(None).cast("timestamp").alias("touch_time")
            )

        return self.rows.withColumn("touches", F.transform(F.split("path", ">"), touch))
