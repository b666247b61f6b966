"""What the stages of one command share."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession

from pmta_spark import cluster
from pmta_spark.decisions.spend import SpendInput
from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Attempt, Manifest
from pmta_spark.lake.runs import MODEL_FILE
from pmta_spark.models.base import Model
from pmta_spark.models.saved import SavedModels
from pmta_spark.paths.path_table import PathTable
from pmta_spark.paths.source import PathSource
from pmta_spark.paths.table import Paths
from pmta_spark.paths.timeline import Timeline
from pmta_spark.settings import Settings


@dataclass
class Workspace:
    """Enough to read the inputs."""

    spark: SparkSession
    settings: Settings
    frames: Mapping[str, DataFrame]
    """Inputs that the caller gave as DataFrames."""
    cleanup: ExitStack

    @cached_property
    def cores(self) -> int:
        return cluster.cores(self.spark)

    def size_shuffles(self, rows: int) -> int:
        """Suit the number of shuffle partitions to the data, unless the settings fix it."""
        fixed = self.settings.spark.get(cluster.SHUFFLE_PARTITIONS)
        partitions = int(fixed or cluster.shuffle_partitions(rows, self.cores))
        self.spark.conf.set(cluster.SHUFFLE_PARTITIONS, partitions)
        return partitions

    def cache(self, rows: DataFrame) -> DataFrame:
        """Keep rows until the command ends."""
        return self.cleanup.enter_context(cluster.cached(rows))


@dataclass
class Context(Workspace):
    output: Location
    given_model: SavedModels | None
    done: dict[str, Manifest] = field(default_factory=dict)
    given_spend: SpendInput | None = None

    def table(self, stage: str, name: str) -> DataFrame:
        return self.spark.read.parquet((self.output / self.done[stage].folder / name).literal_glob)

    @cached_property
    def paths(self) -> PathSource:
        manifest = self.done["sessionize"]
        if "path_table" in manifest.tables:
            self.size_shuffles(manifest.tables["path_table"])
            timeline = Timeline.from_json(manifest.details["timeline"])
            return PathTable(self.table("sessionize", "path_table"), timeline)
        return self._stored_paths("paths")

    @cached_property
    def fitting_paths(self) -> PathSource:
        """They differ from `paths` only where search ads are treated as conversions."""
        has_own = "fitting_paths" in self.done["sessionize"].tables
        return self._stored_paths("fitting_paths") if has_own else self.paths

    def timed_paths(self, purpose: str) -> Paths:
        if not isinstance(self.paths, Paths):
            raise PmtaError(f"{purpose} needs times, which a path table does not have.")
        return self.paths

    def _stored_paths(self, table: str) -> Paths:
        manifest = self.done["sessionize"]
        self.size_shuffles(manifest.tables[table])
        timeline = Timeline.from_json(manifest.details["timeline"])
        paths = Paths(self.table("sessionize", table), timeline, manifest.tables[table])
        return self.cleanup.enter_context(paths)

    @cached_property
    def fitted(self) -> SavedModels:
        return SavedModels.read(self.output / self.done["fit"].folder / MODEL_FILE)

    @property
    def models(self) -> list[Model]:
        return self.fitted.chosen(self.settings.models)


@dataclass(frozen=True)
class Stage:
    name: str
    work: Callable[[Context, Attempt], None] | None
    """None for a stage that needs no Spark, which the runner then calls itself."""
    parents: tuple[str, ...]
    depends_on: tuple[str, ...]
    """The settings that its results depend on. A later stage may not contradict them."""
    shaped_by: tuple[str, ...] = ()
    """Further settings that affect what it makes, but which a later stage may change."""
    reads: tuple[str, ...] = ()
    """The settings that name its inputs."""
