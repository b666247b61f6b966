"""Flags are shorthand for settings, so each is declared once and shared among the commands."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from pmta_spark.settings import Settings


@dataclass(frozen=True)
class Flag:
    setting: str
    metavar: str
    help: str


FLAGS = {
    "exposures": Flag(
        "exposures.path", "PATH", "Ad exposures: file, folder, glob or catalog table."
    ),
    "views": Flag("views.path", "PATH", "Exposures that are all views."),
    "clicks": Flag("clicks.path", "PATH", "Clicks."),
    "conversions": Flag("conversions.path", "PATH", "Conversions, in the same forms."),
    "path-table": Flag("path_table.path", "PATH", "Aggregated paths, in place of the two logs."),
    "spend": Flag("spend.path", "PATH", "Spend by channel, and perhaps by date."),
    "cutoff": Flag("evaluate.cutoff", "TIME", "Fit on what came before, and score what followed."),
    "output": Flag("output", "DIR", "The folder or URI that holds the runs."),
    "models": Flag("models", "A,B", "The models to run."),
    "model": Flag("model", "PATH", "Score with a saved model.json, or an output's newest model."),
    "as-of": Flag(
        "as_of", "TIME", "The log is complete before this moment. Later rows are ignored."
    ),
    "from": Flag("from", "TIME", "Report conversions from this moment on."),
    "to": Flag("to", "TIME", "Report conversions before this moment."),
    "since": Flag("since", "TIME", "Read only the exposures that conversions from then on need."),
    "catalog": Flag("catalog", "DATABASE", "Also publish by date, to this database's tables."),
    "window-days": Flag(
        "forecast.window_days", "N", "How long after a click its conversions count."
    ),
    "preset": Flag("simulation.preset", "demo|paper|clicks", "The campaign to simulate."),
    "variant": Flag("simulation.variant", "NAME", "A variant of the campaign, such as C."),
    "rows": Flag("simulation.rows", "N", "About how many exposures to simulate."),
    "seed": Flag("simulation.seed", "S", "The same seed gives the same log."),
    "run-id": Flag("run_id", "ID", "The run's name. By default a new one, or the latest."),
}
_CONFIG = typer.Option("--config", metavar="FILE", help="A YAML file of settings. Later ones win.")
_SET = typer.Option("--set", metavar="KEY=VALUE", help="One setting, such as fit.engine=spark.")


def with_settings(*flags: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these flags and the common ones. It receives them as its first argument."""
    by_parameter = {f"flag_{name.replace('-', '_')}": name for name in (*flags, "run-id")}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        def invoke(config: list[str] | None, assignments: list[str] | None, **given: Any) -> None:
            values = {FLAGS[name].setting: given.pop(key) for key, name in by_parameter.items()}
            command(_settings(config or [], assignments or [], values), **given)

        options = {key: Annotated[str | None, _option(name)] for key, name in by_parameter.items()}
        options["config"] = Annotated[list[str] | None, _CONFIG]
        options["assignments"] = Annotated[list[str] | None, _SET]
        _, *own = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            for name, option in options.items()
        ]
        vars(invoke)["__signature__"] = inspect.Signature([*own, *added])
        invoke.__annotations__ = {p.name: p.annotation for p in (*own, *added)}
        invoke.__name__, invoke.__doc__ = command.__name__, command.__doc__
        return invoke

    return decorate


def _option(name: str) -> Any:
    return typer.Option(f"--{name}", metavar=FLAGS[name].metavar, help=FLAGS[name].help)


def _settings(configs: list[str], assignments: list[str], flags: dict[str, Any]) -> "Settings":
    from pmta_spark.settings.loading import load_settings, parse_assignment, read_config

    given = {key: value for key, value in flags.items() if value is not None}
    return load_settings(*map(read_config, configs), *map(parse_assignment, assignments), given)
