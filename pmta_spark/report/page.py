"""Fill the report's templates from a run. Every name from a log is escaped, and no script runs."""

from functools import cache
from math import isfinite
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from pmta_spark.lake.runs import Results
from pmta_spark.likelihood.estimates import COVERAGE
from pmta_spark.names import (
    DAY_HOURS,
    ENOUGH_CONVERSIONS,
    HOUR_SECONDS,
    ORGANIC_LABELS,
    TICK_SECONDS,
)
from pmta_spark.report import charts, formats
from pmta_spark.report.answer import SHOWN_CHANNELS, Answer, forecast_summary

_DRAWN_CHANNELS = 6
_LISTED_CHANNELS = 3_000


def page(results: Results, forecast: Results | None = None) -> str:
    """A whole document. `forecast` is a run of the other job, to be shown with this one."""
    return _templates().get_template("page.html").render(_contents(results, forecast))


def fragment(results: Results) -> str:
    """The same, to sit inside a notebook."""
    forecast = results if "forecast_total" in results.contents else None
    return _templates().get_template("report.html").render(_contents(results, forecast))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("count", "signed", "ratio", "hundredths", "percent", "duration", "day"):
        templates.filters[name] = getattr(formats, name)
    templates.filters["rows"] = lambda table: table.to_dict("records")
    templates.tests["known"] = lambda number: number is not None and isfinite(number)
    templates.globals.update(
        coverage=f"{COVERAGE:.0%}",
        enough=ENOUGH_CONVERSIONS,
        shown=SHOWN_CHANNELS,
        listed=_LISTED_CHANNELS,
    )
    return templates


def _contents(results: Results, forecast: Results | None) -> dict[str, Any]:
    def table(name: str) -> pd.DataFrame | None:
        return results.to_pandas(name) if name in results.contents else None

    stages = results.stages
    small = ("budget", "budget_gain", "still_to_arrive", "common_paths", "evaluation", "backtest")
    contents = {name: table(name) for name in small} | {
        "run": results.published,
        "details": stages["attribute"].details if "attribute" in stages else {},
        "max_move": stages["attribute"].settings["returns"]["max_move"]
        if "attribute" in stages
        else 0,
        "inputs": {
            n: i for stage in stages.values() for n, i in stage.details.get("inputs", {}).items()
        },
        "forecast": forecast
        and {"as_of": forecast.published.as_of, "rows": forecast_summary(forecast)},
    }
    contents |= dict.fromkeys(
        ("answer", "by_model", "decay", "timing", "delay_checks", "switched_off")
    )
    if (credit := table("channel_credit")) is None:
        return contents

    models = stages["attribute"].settings["models"]
    answer = Answer.of("pmta" if "pmta" in models else models[0], credit, table("channel_returns"))
    shares = credit.pivot(index="channel", columns="model", values="share").reindex(columns=models)
    names = [*answer.shown["channel"], *shares.index.intersection(ORGANIC_LABELS)]
    contents |= {"answer": answer, "by_model": shares.reindex(names).fillna(0)}
    if (effects := table("channel_effects")) is not None:
        timeline = stages["sessionize"].details["timeline"]
        timing = answer.shown[["channel"]].merge(effects).head(_DRAWN_CHANNELS)
        hours = (
            TICK_SECONDS[timeline["clock"]["tick"]] / HOUR_SECONDS,
            timeline["lookback_days"] * DAY_HOURS,
        )
        contents |= {
            "timing": timing,
            "decay": charts.decay_curves(timing, *hours) if len(timing) else None,
        }
    if (delay_fit := table("delay_fit")) is not None:
        contents["delay_checks"] = charts.delay_checks(delay_fit)
    if (what_if := table("what_if")) is not None:
        contents["switched_off"] = answer.shown[["channel"]].merge(what_if[what_if["scale"] == 0])
    return contents
