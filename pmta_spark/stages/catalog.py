"""Publish by date to catalog tables, by pointing each date's partition at a finished folder."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from hashlib import sha256

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from pmta_spark.cluster import configured
from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Attempt, Manifest
from pmta_spark.lake.runs import CATALOG, PUBLISH, manifests
from pmta_spark.paths.period import Period, days_of
from pmta_spark.session import borrowed
from pmta_spark.settings import Settings
from pmta_spark.stages.lineage import recorded

# No features, so that the tables keep their shape when the settings change.
_COLUMNS = {
    "touch_credit": [
        *("model", "conversion_id", "user_id", "conversion_time", "touch_time"),
        *("channel", "credit", "value"),
    ],
    "credit_by_date": ["model", "channel", "conversions", "value"],
    "returns_by_date": ["model", "channel", "conversions", "value", "spend"],
    "predictions": ["user_id", "horizon_days", "probability", "probability_ongoing"],
}
_MARK = "pmta.output_digest"
# Or `${name}` in a path would be replaced.
_LITERAL_SQL = {"spark.sql.variable.substitute": "false"}


def has_tables(stages: Mapping[str, Manifest]) -> bool:
    return any(name in stage.tables for stage in stages.values() for name in _COLUMNS)


def prepare(
    spark: SparkSession,
    output: Location,
    stages: Mapping[str, Manifest],
    fresh: Mapping[str, Manifest],
    settings: Settings,
) -> Manifest:
    """Write a folder for each date. The manifest claims them, so that pruning spares them."""
    sources = {name: stage for stage in fresh.values() for name in _COLUMNS if name in stage.tables}
    first = stages["sessionize"]
    taken, claimed = _dates_read_after(first.finished, output), {}
    with (
        borrowed(spark, settings.timezone),
        configured(spark, _LITERAL_SQL),
        Attempt(
            output, first.run_id, CATALOG, list(stages.values()), recorded(settings)
        ) as attempt,
    ):
        for name, stage in sources.items():
            rows = spark.read.parquet((output / stage.folder / name).literal_glob)
            table = f"{settings.catalog}.{name}"
            with attempt.step(name):
                _require_table(spark, table, rows.select(_COLUMNS[name]), output)
                days = _write_by_date(name, rows, stage, attempt.location / name, settings.timezone)
            claimed[table] = [day for day in map(str, days) if (table, day) not in taken]
        attempt.manifest.details = {"dates": claimed, "read": first.finished}
    return attempt.manifest


def point(spark: SparkSession, output: Location, claim: Manifest) -> None:
    with configured(spark, _LITERAL_SQL):
        for table, days in claim.details["dates"].items():
            folder = output / claim.folder / table.rpartition(".")[2]
            _point(spark, table, {day: folder / f"date={day}" for day in days})


def _dates_read_after(moment: str, output: Location) -> set[tuple[str, str]]:
    """A run that is published late must not undo what a later reading of the log restated."""
    pointed = {m.parents.get(CATALOG) for m in manifests(output, PUBLISH) if not m.stopped}
    later = (
        m for m in manifests(output, CATALOG) if m.folder in pointed and m.details["read"] > moment
    )
    return {
        (table, day) for m in later for table, days in m.details["dates"].items() for day in days
    }


def _write_by_date(
    name: str, rows: DataFrame, stage: Manifest, folder: Location, zone: str
) -> list[date]:
    """Each date gets a folder, since one with no rows must replace what was there too."""
    if name == "predictions":
        as_of = datetime.fromisoformat(stage.as_of)
        first = last = days_of(Period(as_of, as_of), zone)[1]
        rows = rows.withColumn("date", F.lit(last.isoformat()).cast("date"))
    else:
        first, last = map(date.fromisoformat, stage.details["dates"])
        if name == "touch_credit":
            rows = rows.withColumn("date", F.to_date("conversion_time"))
    rows.select(*_COLUMNS[name], "date").write.partitionBy("date").parquet(folder.uri)
    days = [first + timedelta(days) for days in range((last - first).days + 1)]
    for day in days:
        (folder / f"date={day}").create()
    return days


def _require_table(spark: SparkSession, table: str, rows: DataFrame, output: Location) -> None:
    """It is external, so dropping it deletes no run's files."""
    database, _, name = table.rpartition(".")
    columns, home = ", ".join(f"`{n}` {kind}" for n, kind in rows.dtypes), output / CATALOG / name
    home.create()
    owner = sha256(str(output).encode()).hexdigest()[:16]
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {_name(database)}")
    spark.sql(
        f"CREATE TABLE IF NOT EXISTS {_name(table)} ({columns}, `date` date) USING parquet "
        f"PARTITIONED BY (`date`) LOCATION {_text(home.uri)} TBLPROPERTIES ('{_MARK}' = '{owner}')"
    )
    if (_MARK, owner) not in map(tuple, spark.sql(f"SHOW TBLPROPERTIES {_name(table)}").collect()):
        raise PmtaError(f"The table {table} does not belong to {output}. Choose another --catalog.")


def _point(spark: SparkSession, table: str, folders: Mapping[str, Location]) -> None:
    """Each date changes in one step, and is never absent or doubled."""
    partitions = spark.sql(f"SHOW PARTITIONS {_name(table)}").collect()
    known = {partition.removeprefix("date=") for (partition,) in partitions}
    added = []
    for day, folder in folders.items():
        partition, location = f"PARTITION (`date` = '{day}')", f"LOCATION {_text(folder.uri)}"
        if day in known:
            spark.sql(f"ALTER TABLE {_name(table)} {partition} SET {location}")
        else:
            added.append(f"{partition} {location}")
    if added:
        spark.sql(f"ALTER TABLE {_name(table)} ADD IF NOT EXISTS {' '.join(added)}")


def _name(dotted: str) -> str:
    return ".".join(f"`{part}`" for part in dotted.split("."))


def _text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
