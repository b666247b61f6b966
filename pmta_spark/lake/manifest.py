"""A stage's attempt: a fresh folder, which counts only once its manifest is written.

Nothing is overwritten or renamed, so no failure can harm what was there before.
"""

import json
import re
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from pmta_spark import __version__
from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.progress import step

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame

FORMAT_VERSION = 1
_FILE = "manifest.json"
_STAMP = "%Y%m%dT%H%M%S"
ATTEMPT_NAME = re.compile(r"[a-z]+-(\d{8}T\d{6})-[0-9a-f]+")

Inputs: TypeAlias = dict[str, dict[str, Any] | None]
"""Each input's files, bytes and fingerprint. None for one that is not plain files."""


def fresh_name() -> str:
    """Sorts by time, and two processes never choose the same."""
    return f"{datetime.now(timezone.utc):{_STAMP}}-{secrets.token_hex(3)}"


def started_at(attempt: Location) -> datetime:
    return datetime.strptime(attempt.name.split("-")[1], _STAMP).replace(tzinfo=timezone.utc)


def check_version(saved: dict[str, Any], known: int, location: Location) -> None:
    if saved["format_version"] > known:
        raise PmtaError(
            f"{location} has format version {saved['format_version']}, and this release reads up "
            f"to {known}. Upgrade pmta-spark."
        )


def parquet_dataset(location: Location) -> ds.Dataset:
    return ds.dataset(location.key, filesystem=location.filesystem, format="parquet")


@dataclass(kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    package_version: str = __version__
    run_id: str
    stage: str
    folder: str
    """Relative to the output, like `parents`, so that an output can be moved or copied."""
    parents: dict[str, str]
    as_of: str = ""
    finished: str = ""
    stopped: bool = False
    """Whether the stage failed. Then `error` and its tables only explain why."""
    error: str | None = None
    inputs: Inputs = field(default_factory=dict)
    """As they were when the stage began."""
    spark: dict[str, str | None] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    tables: dict[str, int] = field(default_factory=dict)
    """The rows in each table."""
    files: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any]

    @classmethod
    def naming(
        cls,
        parents: list["Manifest"],
        stage: str,
        folder: str,
        settings: dict[str, Any],
        run_id: str = "",
    ) -> "Manifest":
        """A manifest that is yet to be filled in."""
        return cls(
            run_id=run_id or parents[0].run_id,
            stage=stage,
            folder=folder,
            parents={parent.stage: parent.folder for parent in parents},
            as_of=parents[0].as_of if parents else "",
            settings=settings,
        )

    @classmethod
    def read(cls, folder: Location) -> "Manifest | None":
        """None if the attempt is incomplete."""
        try:
            saved = json.loads((folder / _FILE).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        check_version(saved, FORMAT_VERSION, folder / _FILE)
        return cls(**saved)


class Attempt:
    """Use it in a `with`, whose end writes the manifest of its success or failure."""

    def __init__(
        self,
        output: Location,
        run_id: str,
        stage: str,
        parents: list[Manifest],
        settings: dict[str, Any],
    ) -> None:
        folder = f"runs/{run_id}/{stage}-{fresh_name()}"
        self.location = output / folder
        self.manifest = Manifest.naming(parents, stage, folder, settings, run_id)
        self._started = time.perf_counter()
        try:
            self.location.create()
        except OSError as error:
            raise PmtaError(f"The output {output} cannot be written: {error}") from None

    def __enter__(self) -> "Attempt":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            self._finish()
            return
        # Spark's messages, and our examples, can quote rows.
        is_ours = isinstance(error, PmtaError)
        self.manifest.error = str(error).partition("\n")[0] if is_ours else type(error).__name__
        self.manifest.stopped = True
        with suppress(OSError):  # The store itself may be what failed.
            self._finish()

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        with step(f"{self.manifest.stage}: {name}"):
            yield
        self.manifest.seconds[name] = round(time.perf_counter() - started, 2)

    def write_table(
        self,
        name: str,
        rows: "DataFrame",
        *,
        more_rows: Sequence["DataFrame"] = (),
        options: Mapping[str, str] | None = None,
    ) -> "DataFrame":
        """Returns the table as stored, so that what is derived from it is not computed twice."""
        with self.step(name):
            for number, part in enumerate([rows, *more_rows]):
                mode = "append" if number else "error"
                part.write.options(**options or {}).parquet((self.location / name).uri, mode)
            self.manifest.tables[name] = parquet_dataset(self.location / name).count_rows()
        reader = rows.sparkSession.read.schema(rows.schema)
        return reader.parquet((self.location / name).literal_glob)

    def write_small_table(self, name: str, rows: "pd.DataFrame") -> None:
        """One that is on the driver already, and not worth a Spark job."""
        table = pa.table({name: pa.Array.from_pandas(column) for name, column in rows.items()})
        # With no rows, a column of text has no type, and Spark could not read it.
        types = [(f.name, pa.string() if f.type == pa.null() else f.type) for f in table.schema]
        (self.location / name).create()
        file = self.location / name / "part-0.parquet"
        pq.write_table(table.cast(pa.schema(types)), file.key, filesystem=file.filesystem)
        self.manifest.tables[name] = len(rows)

    def write_file(self, name: str, text: str) -> None:
        (self.location / name).write_text(text)
        self.manifest.files.append(name)

    def _finish(self) -> None:
        self.manifest.seconds["total"] = round(time.perf_counter() - self._started, 2)
        self.manifest.finished = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        text = json.dumps(asdict(self.manifest), indent=2, ensure_ascii=False)
        (self.location / _FILE).write_text(text)
