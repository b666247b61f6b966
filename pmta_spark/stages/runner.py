"""Run stages in order, and publish their results together."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

from pyspark.sql import DataFrame, SparkSession

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Attempt, Manifest, fresh_name
from pmta_spark.lake.runs import PUBLISH, Results, manifests
from pmta_spark.models.registry import model_named
from pmta_spark.session import borrowed
from pmta_spark.settings import Settings, load_settings
from pmta_spark.stages import lineage
from pmta_spark.stages.attribute import ATTRIBUTE
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.evaluate import EVALUATE
from pmta_spark.stages.given_model import adopt_model
from pmta_spark.stages.intake import is_given
from pmta_spark.stages.modelling import FIT, PREDICT
from pmta_spark.stages.report import write_report
from pmta_spark.stages.sessionize import SESSIONIZE
from pmta_spark.stages.spend import read_spend

log = logging.getLogger(__name__)

REPORT = Stage("report", None, ("sessionize", "fit", "attribute"), depends_on=())
STAGES = {stage.name: stage for stage in (SESSIONIZE, FIT, PREDICT, ATTRIBUTE, EVALUATE, REPORT)}
WHOLE_RUN = ("sessionize", "fit", "predict", "attribute", "report")


def output_of(settings: Settings) -> Location:
    if settings.output is None:
        raise PmtaError("No output was given. Pass --output with a folder for the results.")
    output = Location.of(settings.output)
    output.exists()  # Refuses a store that cannot be reached, before any work is done.
    return output


def execute(
    session: Callable[[], SparkSession],
    settings: Settings,
    wanted: Sequence[str],
    frames: Mapping[str, DataFrame] | None = None,
) -> Results:
    """Run the `wanted` stages, and any parent that their run still lacks.

    The session is asked for only once the settings have been found sound.
    """
    output, run_id = output_of(settings), settings.run_id
    if EVALUATE.name in wanted and "models" in settings.model_fields_set:
        settings = load_settings({"evaluate.models": settings.models}, settings.explicit())
    earlier: dict[str, Manifest] = {}
    if SESSIONIZE.name not in wanted and not frames:  # Nothing shows that a DataFrame is the same.
        may_start_anew = EVALUATE.name in wanted and settings.conversions.path is not None
        run_id = run_id or lineage.run_to_continue(output, settings, SESSIONIZE, may_start_anew)
        attempts = manifests(output, run_id=run_id) if run_id else []
        earlier = lineage.standing(attempts, list(STAGES.values()))
    run_id = run_id or fresh_name()

    needed = {parent for name in wanted for parent in STAGES[name].parents} - set(wanted)
    if (
        settings.model
        and FIT.name in earlier
        and earlier[FIT.name].settings["model"] != settings.model
    ):
        del earlier[FIT.name]  # The run is to be scored with another model.
    built_on = [manifest for name, manifest in earlier.items() if name in needed]
    if built_on:
        settings = lineage.inherit(settings, built_on[-1])
    to_run = [s for s in STAGES.values() if s.name in wanted or s.name in needed - earlier.keys()]
    given_model = None
    if SESSIONIZE in to_run or FIT in to_run:
        settings, given_model = adopt_model(settings, "attribution", model_named)
    for manifest in built_on:
        lineage.require_compatible(STAGES[manifest.stage], manifest, settings)
    settings = _with_suitable_models(settings, frames or {})

    made = []
    if on_spark := [stage for stage in to_run if stage.work]:
        spark = session()
        with borrowed(spark, settings.timezone), ExitStack() as cleanup:
            context = Context(spark, settings, frames or {}, cleanup, output, given_model, earlier)
            if ATTRIBUTE in to_run and is_given(context, "spend"):
                context.given_spend = read_spend(context)  # So that a slip is found before the fit.
            made = [run_stage(context, run_id, stage) for stage in on_spark]
    if REPORT in to_run:
        others = lineage.standing([*made, *earlier.values()], list(STAGES.values())[:-1])
        made.append(write_report(output, list(others.values()), lineage.recorded(settings)))
    current = lineage.standing([*made, *earlier.values()], list(STAGES.values()))
    is_whole = current.keys() >= set(WHOLE_RUN)
    return publish(output, list(current.values()), settings, "attribution", is_whole)


def publish(
    output: Location, stages: list[Manifest], settings: Settings, job: str, is_whole: bool
) -> Results:
    """One small file makes all of a run's stages visible at once."""
    run_id = stages[0].run_id
    publication = Attempt(output, run_id, PUBLISH, stages, lineage.recorded(settings))
    publication.manifest.details = {"job": job, "whole": is_whole}
    results = Results(output, publication.finish())
    log.info("published run %s in %s", run_id, output)
    return results


def _with_suitable_models(settings: Settings, frames: Mapping[str, DataFrame]) -> Settings:
    """Refuse unknown models and, for a path table, those that need times."""
    timed = [name for name in settings.models if model_named(name).needs_times]
    if settings.path_table.path is None and "path_table" not in frames:
        return settings
    if "models" not in settings.model_fields_set:
        untimed = [name for name in settings.models if name not in timed]
        return load_settings(settings.explicit(), {"models": ["markov", *untimed]})
    if timed or settings.report_from or settings.report_to:
        raise PmtaError(
            f"A path table has no times, which {', '.join(timed) or '--from and --to'} would need."
        )
    return settings


def run_stage(context: Context, run_id: str, stage: Stage) -> Manifest:
    parents = [context.done[name] for name in stage.parents]
    attempt = Attempt(
        context.output, run_id, stage.name, parents, lineage.recorded(context.settings)
    )
    assert stage.work is not None
    stage.work(context, attempt)
    context.done[stage.name] = attempt.finish()
    return attempt.manifest
