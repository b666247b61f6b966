"""The runs in an output folder. Readers see only what a `publish` manifest names."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from pmta_spark.errors import PmtaError, suggestion
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import ATTEMPT_NAME, Manifest, parquet_dataset

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

PUBLISH = "publish"
CATALOG = "catalog"
MODEL_FILE = "model.json"
REJECTED_ROWS = "rejected_rows"
REPORT_FILE = "report.html"
_LISTING_THREADS = 16  # An object store answers slowly, but many questions at once.


def attempt_folders(output: Location, run_id: str | None = None) -> list[Location]:
    runs = [output / "runs" / run_id] if run_id else (output / "runs").folders()
    with ThreadPoolExecutor(_LISTING_THREADS) as threads:
        found = [folder for folders in threads.map(Location.folders, runs) for folder in folders]
    return [folder for folder in found if ATTEMPT_NAME.fullmatch(folder.name)]


def manifests(
    output: Location, stage: str | None = None, run_id: str | None = None
) -> list[Manifest]:
    """The attempts that finished, the last to finish first."""
    folders = attempt_folders(output, run_id)
    wanted = [folder for folder in folders if stage in (None, folder.name.partition("-")[0])]
    with ThreadPoolExecutor(_LISTING_THREADS) as threads:
        found = [manifest for manifest in threads.map(Manifest.read, wanted) if manifest]
    return sorted(found, key=lambda manifest: manifest.finished, reverse=True)


@dataclass(frozen=True)
class Results:
    """One published run. It never changes, whatever is published later."""

    output: Location
    published: Manifest

    @property
    def run_id(self) -> str:
        return self.published.run_id

    @cached_property
    def stages(self) -> dict[str, Manifest]:
        stages = {}
        for stage, folder in self.published.parents.items():
            manifest = Manifest.read(self.output / folder)
            if manifest is None:
                raise PmtaError(f"Run {self.run_id} has lost {self.output / folder}. Run it again.")
            stages[stage] = manifest
        return stages

    @cached_property
    def contents(self) -> dict[str, Location]:
        """Where each table and file is."""
        return {
            name: self.output / manifest.folder / name
            for manifest in self.stages.values()
            for name in (*manifest.tables, *manifest.files)
        }

    def location(self, name: str) -> Location:
        contents = self.contents
        if name not in contents:
            raise PmtaError(
                f"Run {self.run_id} has no '{name}'.{suggestion(name, contents)} "
                f"It has: {', '.join(contents)}."
            )
        return contents[name]

    def to_pandas(self, table: str) -> "pd.DataFrame":
        """A table in this process's memory. It needs no Spark."""
        return parquet_dataset(self.location(table)).to_table().to_pandas()

    def to_spark(self, spark: "SparkSession", table: str) -> "DataFrame":
        return spark.read.parquet(self.location(table).literal_glob)

    def _repr_html_(self) -> str:
        """A notebook shows the report's tables and charts."""
        from pmta_spark.report.page import fragment

        return fragment(self)


def published(output: Location, run_id: str | None = None) -> Iterator[Results]:
    """The greatest `as_of` first and, among equals, the last to finish."""
    by_finish = [
        manifest for manifest in manifests(output, PUBLISH, run_id) if not manifest.stopped
    ]
    for manifest in sorted(by_finish, key=lambda manifest: manifest.as_of, reverse=True):
        yield Results(output, manifest)


def fitted(runs: Iterable[Results], job: str) -> Iterator[Results]:
    """Those of a job's runs that fitted their own model."""
    for results in runs:
        is_own = results.published.details["job"] == job and not results.published.settings["model"]
        if is_own and MODEL_FILE in results.contents:
            yield results


def open_results(
    output: str | os.PathLike[str], run_id: str | None = None, having: str | None = None
) -> Results:
    """The latest published run that is whole or, if none is, the latest of all.

    With `having`, a run being made a stage at a time counts once it has that table. A whole run
    is never passed over: an older table must not pass for one of its own.
    """
    root = Location.of(output)
    latest, whole_jobs = None, set()
    for results in published(root, run_id):
        latest = latest or results
        job, is_whole = results.published.details["job"], results.published.details["whole"]
        if is_whole if having is None else job not in whole_jobs and having in results.contents:
            return results
        if is_whole:
            whole_jobs.add(job)
    if latest is None:
        which = f"run '{run_id}'" if run_id else "run"
        raise PmtaError(
            f"{root} holds no complete {which}. Check --output, or start with pmta run."
        )
    return latest


def find_table(output: str | os.PathLike[str], run_id: str | None, table: str) -> Location:
    """A table of the latest run, or the `rejected_rows` that the last attempt stopped on."""
    root = Location.of(output)
    if table == REJECTED_ROWS:
        reads = (m for m in manifests(root, run_id=run_id) if REJECTED_ROWS in m.tables)
        if (last := next(reads, None)) and last.stopped:
            return root / last.folder / table
    return open_results(output, run_id, table).location(table)
