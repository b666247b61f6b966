"""The commands. Each imports what it needs when it runs, so `--help` and `show` load no Spark."""

from collections.abc import Sequence
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from pmta_spark.cli.flags import with_settings
from pmta_spark.errors import PmtaError, printable

if TYPE_CHECKING:
    from pmta_spark.lake.runs import Results
    from pmta_spark.settings import Settings
    from pmta_spark.stages.context import Stage

app = typer.Typer(
    help="Which ads caused your conversions, who will convert next, and how many "
    "conversions are still to come. Try: pmta demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_INPUT_FLAGS = ("exposures", "views", "clicks", "conversions")
_JOB_FLAGS = (
    *(*_INPUT_FLAGS, "path-table", "spend", "output", "models", "model"),
    *("as-of", "since", "from", "to", "catalog"),
)
_FORECAST_FLAGS = ("clicks", "conversions", "output", "window-days", "as-of")
_SIMULATION_FLAGS = ("output", "preset", "variant", "rows", "seed")
_STAGE_HELP = {
    "sessionize": "Turn exposures and conversions into the paths table.",
    "fit": "Fit the models to a run's paths.",
    "predict": "Give each recent user's chance of converting.",
    "attribute": "Share each conversion among its causes, and set that against spend.",
    "publish": "Let readers see a run whose stages were made with --set hold=true.",
}


class Format(str, Enum):
    table = "table"
    csv = "csv"
    json = "json"


@app.command()
@with_settings(*_SIMULATION_FLAGS, "models")
def demo(settings: "Settings") -> None:
    """Simulate a campaign, run everything, and print the answer beside the truth."""
    from pmta_spark.cli.printing import print_demo
    from pmta_spark.stages.demo import run_demo

    print_demo(*run_demo(settings))


@app.command()
@with_settings(*_SIMULATION_FLAGS)
def simulate(settings: "Settings") -> None:
    """Write a simulated campaign's exposures and conversions, with each one's true cause."""
    from pmta_spark.stages.planning import output_of
    from pmta_spark.stages.simulate import write_simulation
    from pmta_spark.stages.starting import session_for

    output = output_of(settings)
    for location in write_simulation(session_for(settings), settings, output).values():
        print(location)


@app.command()
@with_settings(*_JOB_FLAGS)
def run(settings: "Settings") -> None:
    """Go from exposures and conversions to credit, returns, predictions and a report."""
    from pmta_spark.cli.printing import print_run
    from pmta_spark.stages.planning import WHOLE_RUN

    print_run(_execute(settings, WHOLE_RUN))


@app.command()
@with_settings(*(flag for flag in _JOB_FLAGS if flag != "path-table"))
def check(settings: "Settings") -> None:
    """Take a quick look at the inputs before a long run. It writes nothing."""
    from pmta_spark.stages.check import check_inputs
    from pmta_spark.stages.starting import session_for

    for line in check_inputs(session_for(settings), settings):
        print(printable(line), flush=True)


@app.command()
@with_settings(*_JOB_FLAGS, "cutoff")
def evaluate(settings: "Settings") -> None:
    """Score every model's predictions on held-out users and later dates."""
    from pmta_spark.cli.printing import print_evaluation

    print_evaluation(_execute(settings, ["evaluate"]))


@app.command()
@with_settings(*_FORECAST_FLAGS, "models", "model")
def forecast(settings: "Settings") -> None:
    """Forecast the conversions still to come from each click."""
    from pmta_spark.cli.printing import print_forecast
    from pmta_spark.stages.forecast import FORECAST

    print_forecast(_execute_forecast(settings, FORECAST))


@app.command()
@with_settings(*_FORECAST_FLAGS)
def backtest(settings: "Settings") -> None:
    """Compare the forecast models and their competitors on days whose answer is known."""
    from pmta_spark.cli.printing import print_backtest
    from pmta_spark.stages.forecast import BACKTEST

    print_backtest(_execute_forecast(settings, BACKTEST))


def _add_stage(name: str, description: str) -> None:
    @app.command(name, help=description, rich_help_panel="One stage at a time")
    @with_settings(*_JOB_FLAGS)
    def stage(settings: "Settings") -> None:
        print(_execute(settings, [name]).run_id)


for _name, _description in _STAGE_HELP.items():
    _add_stage(_name, _description)


@app.command(rich_help_panel="One stage at a time")
@with_settings(*_JOB_FLAGS)
def report(settings: "Settings") -> None:
    """Write a run's HTML report and its small tables as CSV, and print where the report is."""
    from pmta_spark.lake.runs import REPORT_FILE

    print(_execute(settings, ["report"]).location(REPORT_FILE))


@app.command()
@with_settings("output")
def show(
    settings: "Settings",
    table: Annotated[str, typer.Argument(help="Such as channel_credit or predictions.")],
    format: Annotated[Format, typer.Option(help="csv and json give every row.")] = Format.table,
) -> None:
    """Print a table of the latest complete run."""
    from pmta_spark.cli.printing import print_stored
    from pmta_spark.lake.runs import find_table

    print_stored(find_table(_output(settings), settings.run_id, table), format.value)


@app.command()
@with_settings("output")
def runs(
    settings: "Settings",
    prune: Annotated[
        bool, typer.Option("--prune", help="Delete those that need not be kept.")
    ] = False,
    keep_days: Annotated[
        int, typer.Option(min=1, max=36_500, help="Keep the runs of so many days.")
    ] = 30,
) -> None:
    """List the runs, each with the reason that pruning would keep it."""
    from pmta_spark.cli.printing import print_runs
    from pmta_spark.lake import retention
    from pmta_spark.lake.location import Location

    found = retention.list_runs(Location.of(_output(settings)), keep_days)
    found = {run_id: run for run_id, run in found.items() if settings.run_id in (None, run_id)}
    if not found:
        raise PmtaError(f"{Location.of(_output(settings))} holds no such runs. Check --output.")
    for run in found.values() if prune else ():
        retention.prune(run)
    print_runs(found, prune)


def _output(settings: "Settings") -> str:
    if settings.output is None:
        raise PmtaError("Pass --output with the folder that holds the runs.")
    return settings.output


def _execute(settings: "Settings", stages: Sequence[str]) -> "Results":
    from pmta_spark.stages.runner import execute
    from pmta_spark.stages.starting import session_for

    return execute(lambda plan: session_for(settings, plan.logs), settings, stages)


def _execute_forecast(settings: "Settings", stage: "Stage") -> "Results":
    from pmta_spark.stages.forecast import execute_forecast
    from pmta_spark.stages.lineage import inputs
    from pmta_spark.stages.starting import session_for

    logs = partial(inputs, stage, settings, (), None)
    return execute_forecast(lambda: session_for(settings, logs), settings, stage)
