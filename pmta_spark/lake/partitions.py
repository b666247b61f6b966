"""Read only some dates of a log that is partitioned by date."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pmta_spark.errors import PmtaError
from pmta_spark.paths.columns import quoted
from pmta_spark.settings import Settings

EXPOSURE_TABLES = ("exposures", "views", "clicks")

# The partitions' dates may be those of another time zone.
_MARGIN = timedelta(days=1)
_USUAL_COLUMN = "date"
_DATE = r"\d{4}-\d\d-\d\d|\d{8}"


@dataclass(frozen=True)
class Partitions:
    """A value that is not a date rules nothing out."""

    column: str | None
    """Folders named `date=…` are pruned unasked, but a table's column could mean anything."""
    first: date
    last: date

    @classmethod
    def needed(cls, table: str, settings: Settings) -> "Partitions | None":
        if table not in EXPOSURE_TABLES or (start := settings.exposures_from) is None:
            return None
        last = settings.as_of.date() + _MARGIN if settings.as_of else date.max
        return cls(getattr(settings, table).partition, start.date() - _MARGIN, last)

    def has_file(self, path: str) -> bool:
        found = re.search(rf"/(?i:{re.escape(self.column or _USUAL_COLUMN)})=({_DATE})/", path)
        return found is None or self._digits[0] <= found[1].replace("-", "") <= self._digits[1]

    def of_table(self, rows: DataFrame) -> DataFrame:
        """For a catalog table, whose partitions Spark prunes."""
        if self.column is None:
            return rows
        if self.column.lower() not in map(str.lower, rows.columns):
            raise PmtaError(f"The table has no column '{self.column}', which `partition` names.")
        text = quoted(self.column).cast("string")
        is_wanted = F.translate(text, "-", "").between(*self._digits)
        return rows.where(text.isNull() | ~text.rlike(f"^({_DATE})$") | is_wanted)

    @property
    def _digits(self) -> tuple[str, str]:
        return f"{self.first:%Y%m%d}", f"{self.last:%Y%m%d}"
