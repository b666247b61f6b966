"""The stage that writes the report, and the small tables as CSV. It needs no Spark."""

import io
from collections.abc import Sequence
from typing import Any

from pmta_spark.lake.export import write_csv
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Attempt, Manifest, parquet_dataset
from pmta_spark.lake.runs import REJECTED_ROWS, REPORT_FILE, Results, published
from pmta_spark.report.page import page

_MOST_EXPORTED_ROWS = 50_000
# Their rows are of people, and a report's folder gets passed around.
_PERSONAL = ("paths", "fitting_paths", "touch_credit", "predictions", "held_out", REJECTED_ROWS)


def write_report(
    output: Location, stages: Sequence[Manifest], settings: dict[str, Any]
) -> Manifest:
    forecasts = (run for run in published(output) if run.published.details["job"] == "forecast")
    with Attempt(output, stages[0].run_id, "report", list(stages), settings) as attempt:
        results = Results(output, attempt.manifest)
        attempt.write_file(REPORT_FILE, page(results, next(forecasts, None)))
        for name, rows in (table for stage in stages for table in stage.tables.items()):
            if rows <= _MOST_EXPORTED_ROWS and not name.startswith(_PERSONAL):
                text = io.StringIO()
                write_csv(parquet_dataset(results.location(name)), text)
                # Without the byte-order mark, Excel would not take the file for UTF-8.
                attempt.write_file(f"{name}.csv", "\ufeff" + text.getvalue())
    return attempt.manifest
