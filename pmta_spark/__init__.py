"""Multi-touch attribution and conversion prediction by survival analysis, on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pmta_spark.api import (
        Results,
        Settings,
        backtest,
        forecast,
        open_results,
        run,
        simulate,
        start_session,
    )
    from pmta_spark.errors import ConvergenceError, PmtaError

__version__ = "0.1.0"
__all__ = [
    "ConvergenceError",
    "PmtaError",
    "Results",
    "Settings",
    "backtest",
    "forecast",
    "open_results",
    "run",
    "simulate",
    "start_session",
]


def __getattr__(name: str) -> Any:
    # Workers import this package too, and need not have the libraries that only the driver uses.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("pmta_spark.api"), name)
