"""Every conversion counts once, and has an id of its own."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.paths import problems

# A buyer on two devices can repeat an order's id. So many buyers cannot.
_BUYERS_OF_ONE_ORDER = 10


def with_unique_ids(conversions: DataFrame, key: str) -> DataFrame:
    """Repeats of an id get a `problem`; the earliest stands. `key` is the id of the user or click.

    Missing ids are made up from content alone, so that every run makes the same ones.
    """
    given = F.col("conversion_id")
    content = F.concat_ws("-", key, F.unix_micros("timestamp"))
    twins = Window.partitionBy(given, F.when(given.isNull(), content))
    number = F.row_number().over(twins.orderBy("timestamp", F.asc_nulls_last(key), F.desc("value")))
    return (
        conversions.withColumn("_number", number)
        .withColumns(
            {
                "problem": F.when(given.isNotNull() & (F.col("_number") > 1), problems.REPEATED_ID),
                "conversion_id": F.coalesce(given, F.concat_ws("-", content, "_number")),
            }
        )
        .drop("_number")
    )


def require_order_ids(conversions: DataFrame, key: str) -> None:
    """Refuse a `conversion_id` that names a kind of conversion, and would merge different ones."""
    buyers = conversions.groupBy("conversion_id").agg(F.count_distinct(key).alias("buyers"))
    most = buyers.agg(F.max("buyers")).collect()[0][0] or 0
    if most > _BUYERS_OF_ONE_ORDER:
        raise PmtaError(
            f"One conversion_id has {most:,} different values of {key}, so it does not identify an "
            "order. Map the column that does, or set conversions.columns.conversion_id=NULL."
        )
