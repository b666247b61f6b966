"""Every conversion has an id of its own."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F


def with_ids(conversions: DataFrame) -> DataFrame:
    """Make up the missing ids from content alone, so that every run makes the same ones."""
    twins = Window.partitionBy("conversion_id", "user_id", "timestamp").orderBy("value")
    made_up = F.concat_ws("-", "user_id", F.unix_micros("timestamp"), F.row_number().over(twins))
    return conversions.withColumn("conversion_id", F.coalesce("conversion_id", made_up))
