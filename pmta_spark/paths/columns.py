"""An input as it was read, and how standard column names find their place in it."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from pmta_spark.errors import PmtaError, plural, suggestion

if TYPE_CHECKING:
    from pmta_spark.settings import Input

FILE, CONTENT, FAULT = TRACE = ("_pmta_file", "_pmta_content", "_pmta_fault")
BROKEN = "_pmta_broken"
"""Where Spark's readers put a line that they cannot parse."""
"""Where a row came from, what it said, and why it could not be split into fields, if so."""

WITHHELD = "(withheld) "
"""Starts the digest that a manifest keeps in place of a filter on user ids."""

_USUAL_NAMES = {
    "user_id": "user|cookie|visitor|customer|client|^uid$|device_?id",
    "timestamp": "time|date|^ts$|_at$",
    "channel": "channel|medium|source|campaign",
    "kind": "interaction|event_?type",
    "value": "value|revenue|amount|total",
    "conversion_id": "(order|transaction|conversion)_?(id|number)",
    "spend": "spen[dt]|cost|amount|budget",
    "click_id": "click_?id|gclid",
}
_QUOTED_OR_COMPARED = re.compile(r"""('[^']*'|"[^"]*"|`[^`]*`)|([<>=]\s*-?\d{1,9})(?![\w.])""")
_LISTED_COLUMNS = 40


def squash(name: str) -> str:
    """`User ID`, `user_id` and `userId` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def quoted(name: str) -> Column:
    return F.col(f"`{name.replace('`', '``')}`")


@dataclass(frozen=True)
class RawTable:
    name: str
    source: "Input"
    rows: DataFrame
    """The input's own columns, and those of `TRACE`."""
    is_text: bool = False
    unclear: Mapping[str, str] = field(default_factory=dict)
    """Columns that must not be used, and why."""

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.rows.columns if name not in TRACE]

    def with_source(self, **changes: Any) -> "RawTable":
        return replace(self, source=self.source.model_copy(update=changes))

    def origin(self, standard: str) -> str | None:
        """The input's column, or the expression, that a standard name stands for."""
        mapped = self.source.columns.get(standard)
        is_expression = mapped is not None and re.search(r"""['"(.*/+%]|(^|\s)-""", mapped)
        wanted = mapped or standard
        if wanted in self.names:
            return wanted
        matches = [] if is_expression else [n for n in self.names if squash(n) == squash(wanted)]
        if len(matches) > 1:
            raise PmtaError(f"In the {self.name}, '{wanted}' could be {' or '.join(matches)}.")
        return matches[0] if matches else mapped

    def optional(self, standard: str) -> Column | None:
        origin = self.origin(standard)
        if origin is None:
            return None
        if origin in self.unclear:
            raise PmtaError(
                f"'{origin}' cannot be used in the {self.name}: {self.unclear[origin]}."
            )
        return (
            quoted(origin) if origin in self.names else self._parsed(f"columns.{standard}", origin)
        )

    def required(self, standard: str) -> Column:
        column = self.optional(standard)
        if column is None:
            raise PmtaError(self.lacks(standard))
        return column

    def lacks(self, standard: str) -> str:
        """What to tell a user whose table has no such column."""
        guess = self.suggest(standard) or "COLUMN"
        return (
            f"The {plural(self.name)} have no '{standard}' column."
            f"{suggestion(standard, self.names)} "
            f"Name it with --set {self.name}.columns.{standard}={guess}. {self.listing}"
        )

    def suggest(self, standard: str) -> str | None:
        """A column whose name is usual for the purpose."""
        pattern = _USUAL_NAMES.get(standard, re.escape(standard))
        fits = (n for n in self.names if re.search(pattern, n.replace(" ", "_"), re.IGNORECASE))
        return next(fits, None)

    def is_wanted(self) -> Column:
        if self.source.where is None:
            return F.lit(True)
        if self.source.where.startswith(WITHHELD):
            raise PmtaError(f"Give {self.name}.where again: it may name users, so it was not kept.")
        condition = self._parsed("where", self.source.where)
        if self.type_of(condition).typeName() != "boolean":
            raise PmtaError(f"{self.name}.where must be a condition, such as \"event = 'click'\".")
        return F.coalesce(condition, F.lit(False))

    def type_of(self, column: Column) -> DataType:
        return self.rows.select(column).schema[0].dataType

    @property
    def listing(self) -> str:
        if any(re.match(r"\d{4}-\d\d-\d\d|\d+/\d+/\d|\d{8}", name) for name in self.names):
            return "The first line holds data. The file needs a header that names its columns."
        more = ", …" if len(self.names) > _LISTED_COLUMNS else "."
        return f"The columns are: {', '.join(self.names[:_LISTED_COLUMNS])}{more}"

    def _parsed(self, setting: str, sql: str) -> Column:
        for name, why in self.unclear.items():
            if re.search(rf"(?<![\w']){re.escape(name)}(?![\w'])", sql, re.IGNORECASE):
                raise PmtaError(f"'{name}' cannot be used in the {self.name}: {why}.")
        if self.is_text:
            # Against a whole number, Spark would cut the text '0.5' down to 0.
            sql = _QUOTED_OR_COMPARED.sub(lambda found: found[1] or f"{found[2]}.0", sql)
        try:
            self.type_of(F.expr(sql))
        except PySparkException as error:
            why = re.split(r"SQLSTATE|;|\n", str(error).strip())[0].strip()
            raise PmtaError(f"Setting {self.name}.{setting}: {why} {self.listing}") from None
        return F.expr(sql)
