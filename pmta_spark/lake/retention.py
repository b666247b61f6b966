"""List an output's runs, and delete the old ones that nothing needs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Manifest, started_at
from pmta_spark.lake.runs import CATALOG, PUBLISH, attempt_folders, fitted, manifests, published

_IN_CATALOG = "only its dates in the catalog"


@dataclass
class Run:
    folders: list[Location] = field(default_factory=list)
    """Of every attempt, finished or not."""
    finished: list[Manifest] = field(default_factory=list)
    """The last to finish first."""
    kept_as: str | None = None
    """Why it must be kept, if it must."""

    @property
    def last_started(self) -> datetime:
        return max(map(started_at, self.folders))

    @property
    def state(self) -> str:
        """Of its latest command. An unfinished one is running, is held, or was killed."""
        if all(folder.name.startswith(CATALOG) for folder in self.folders):
            return "pruned"
        last = self.finished[0] if self.finished else None
        if last is None or self.last_started.isoformat() > last.finished:
            return "unfinished"
        return "failed" if last.stopped else "published" if last.stage == PUBLISH else "unfinished"

    @property
    def stages(self) -> list[str]:
        names = (m.stage for m in reversed(self.finished) if not m.stopped and m.stage != PUBLISH)
        return list(dict.fromkeys(names))


def list_runs(output: Location, keep_days: float) -> dict[str, Run]:
    """By id, the latest to be worked on first."""
    runs: dict[str, Run] = defaultdict(Run)
    finished = manifests(output)
    for folder in attempt_folders(output):
        runs[folder.parent.name].folders.append(folder)
    for manifest in finished:
        runs[manifest.run_id].finished.append(manifest)
    runs = {run_id: run for run_id, run in runs.items() if run.folders}

    oldest = datetime.now(timezone.utc) - timedelta(days=keep_days)
    recent = [(run_id, "recent") for run_id, run in runs.items() if run.last_started >= oldest]
    for run_id, reason in (*_in_use(output), *recent):
        if run_id in runs:
            runs[run_id].kept_as = runs[run_id].kept_as or reason
    for user in [run for run in runs.values() if run.kept_as]:
        for manifest in user.finished:
            source = (manifest.inputs.get("model") or {}).get("run_id")
            if source in runs:
                runs[source].kept_as = runs[source].kept_as or "the model of a kept run"
    for run_id in runs.keys() & set(_pointed_at(finished)):
        runs[run_id].kept_as = runs[run_id].kept_as or _IN_CATALOG
    return dict(sorted(runs.items(), key=lambda item: item[1].last_started, reverse=True))


def prune(run: Run) -> None:
    """Its publications go first, so that no reader is led to a run that is half gone."""
    for folder in sorted(run.folders, key=lambda folder: not folder.name.startswith(PUBLISH)):
        is_spare = run.kept_as == _IN_CATALOG and not folder.name.startswith(CATALOG)
        if run.kept_as is None or is_spare:
            folder.filesystem.delete_dir(folder.key)
    if (home := run.folders[0].parent).exists() and not home.entries():
        home.filesystem.delete_dir(home.key)


def _in_use(output: Location) -> Iterator[tuple[str, str]]:
    latest: dict[tuple[str, bool], str] = {}
    publications = list(published(output))
    for results in publications:
        details = results.published.details
        latest.setdefault((details["job"], details["whole"]), results.run_id)
    yield from ((run_id, "the latest") for run_id in latest.values())
    for job in {job for job, _ in latest}:
        if newest := next(fitted(publications, job), None):
            yield newest.run_id, "the newest model"


def _pointed_at(finished: list[Manifest]) -> Iterator[str]:
    """A date is given up only once a later run is known to have pointed it elsewhere.

    Pointing starts when a catalog manifest is written, and has ended when a publication names it.
    """
    ended = {
        m.parents[CATALOG]: m.finished for m in finished if CATALOG in m.parents and not m.stopped
    }
    replaced: dict[tuple[str, str], str] = {}
    for claim in (m for m in finished if m.stage == CATALOG and not m.stopped):
        dates = [(table, day) for table, days in claim.details["dates"].items() for day in days]
        until = ended.get(claim.folder, claim.finished)
        if any(replaced.get(day, "") <= until for day in dates):
            yield claim.run_id
        if claim.folder in ended:
            replaced = dict.fromkeys(dates, claim.finished) | replaced
