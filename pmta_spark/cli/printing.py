"""Results on a terminal."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pmta_spark.errors import printable
from pmta_spark.lake import export
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import parquet_dataset
from pmta_spark.lake.retention import Run
from pmta_spark.lake.runs import REPORT_FILE, Results

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 60
_SHOWN_CHANNELS = 15
_FIRST_TO_SEE = ("evaluation", "channel_returns", "channel_credit")


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(header):
        is_number = any(isinstance(row[index], Real) for row in rows)
        table.add_column(_cell(name), justify="right" if is_number else "left")
    for row in rows:
        table.add_row(*map(_cell, row))
    # Wide enough never to cut a value short; a terminal wraps what does not fit.
    Console(width=10_000).print(table)


class Percent(float):
    """A share, to be shown as a percentage."""


def print_stored(location: Location, format: str) -> None:
    if "." in location.name:
        sys.stdout.buffer.write(location.read_bytes())
        return
    table = parquet_dataset(location)
    if format == "csv":
        export.write_csv(table, sys.stdout)
    elif format == "json":
        export.write_json(table, sys.stdout)
    else:
        first = table.head(_SHOWN_ROWS).to_pylist()
        print_table(table.schema.names, (list(row.values()) for row in first))
        if (rows := table.count_rows()) > _SHOWN_ROWS:
            print(f"The first {_SHOWN_ROWS} of {rows:,} rows. --format csv gives them all.")


def print_run(results: Results) -> None:
    credit = results.to_pandas("channel_credit")
    if credit.empty:
        print("There are no conversions to credit.")
    else:
        by_model = credit.pivot_table("conversions", "channel", "model", "sum", fill_value=0)
        by_model = by_model[results.published.settings["models"]]
        largest = by_model.nlargest(_SHOWN_CHANNELS, by_model.columns[0])
        cut = (
            f", largest {len(largest)} of {len(by_model):,}" if len(largest) < len(by_model) else ""
        )
        print(f"Conversions credited to each channel{cut}\n")
        print_table(["channel", *largest.columns], largest.round(1).itertuples(name=None))
    _print_next_steps(results)


def print_demo(results: Results, shares: "pd.DataFrame", misallocated: "pd.Series") -> None:
    models = results.published.settings["models"]
    shown = shares[[shares.columns[0], *models]].head(_SHOWN_CHANNELS)
    rows = [[channel, *map(Percent, row)] for channel, *row in shown.itertuples(name=None)]
    print("Share of conversions in a simulated campaign\n")
    errors = ["Misallocated credit", None, *map(Percent, misallocated[models])]
    print_table(["channel", *shown.columns], [*rows, [None] * len(errors), errors])
    _print_next_steps(results)


def print_evaluation(results: Results) -> None:
    figures = results.to_pandas("evaluation")
    figures["shown"] = [f"{row.value:.4g} ± {row.sd:.2g}" for row in figures.itertuples()]
    is_of_delays = figures["horizon_days"].isna()
    scores = figures[~is_of_delays].astype({"horizon_days": int})
    scores = scores.pivot(index=["horizon_days", "model"], columns="metric", values="shown")
    print("Predictions for held-out users: mean ± standard deviation over folds\n")
    print_table([*scores.index.names, *scores], scores.fillna("").reset_index().to_numpy())
    if is_of_delays.any():
        print("\nDelay curves, where higher is better\n")
        print_table(
            ["curve", "log-likelihood per delay"],
            figures[is_of_delays][["model", "shown"]].to_numpy(),
        )
    _print_next_steps(results)


def print_forecast(results: Results) -> None:
    from pmta_spark.report.answer import forecast_summary  # `show` need not load pandas.

    table = forecast_summary(results, _SHOWN_CHANNELS).round(1)
    print("Conversions seen and still to come, with a 90% interval for their total\n")
    print_table(list(table.columns), table.itertuples(index=False))
    _print_next_steps(results)


def print_backtest(results: Results) -> None:
    board = results.to_pandas("backtest")
    days, conversions = board["test_days"].iloc[0], board["conversions"].iloc[0]
    print(f"Forecasts for fresh clicks, over {days} test days with {conversions:,} conversions\n")
    rows = [
        (r.model, f"{r.mse:.6g}", Percent(r.calibration), Percent(r.gap_closed))
        for r in board.itertuples()
    ]
    print_table(["model", "mse", "actual / forecast", "gap closed"], rows)
    _print_next_steps(results)


def print_runs(runs: dict[str, Run], were_pruned: bool) -> None:
    def row(run_id: str, run: Run) -> list[str | None]:
        as_of = next((m.as_of[:16].replace("T", " ") for m in run.finished if m.as_of), None)
        error = run.finished[0].error if run.state == "failed" else None
        kept = run.kept_as or ("no: deleted" if were_pruned else "no")
        return [
            run_id,
            as_of,
            f"{run.last_started:%Y-%m-%d %H:%M}",
            run.state,
            " ".join(run.stages),
            kept,
            error,
        ]

    header = ["run", "as_of (UTC)", "started (UTC)", "state", "stages", "kept", "error"]
    print_table(header, (row(run_id, run) for run_id, run in runs.items()))


def _print_next_steps(results: Results) -> None:
    tables = [name for stage in results.stages.values() for name in stage.tables]
    print(f"\nRun {results.run_id} has these tables: {', '.join(tables)}.")
    where = f"--output {shlex.quote(str(results.output))} --run-id {results.run_id}"
    example = next((name for name in _FIRST_TO_SEE if name in tables), tables[-1])
    print(f"To see one: pmta show {example} {where}")
    if "report" in results.stages:
        print(
            f"The report, with the small tables as CSV beside it: {results.location(REPORT_FILE)}"
        )


def _cell(value: Any) -> Text:
    """`Text` keeps brackets from being markup."""
    if isinstance(value, Percent):
        value = f"{value:.1%}"
    elif isinstance(value, float):
        value = f"{value:,.1f}" if abs(value) >= 100 or value == round(value, 1) else f"{value:.4g}"
    return Text("" if value is None else printable(str(value)))
