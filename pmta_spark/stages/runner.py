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
from pmta_spark.settings import Settings
from pmta_spark.stages import lineage
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.given_model import adopt_model
from pmta_spark.stages.modelling import ATTRIBUTE, FIT, PREDICT
from pmta_spark.stages.sessionize import SESSIONIZE

log = logging.getLogger(__name__)

STAGES = {stage.name: stage for stage in (SESSIONIZE, FIT, PREDICT, ATTRIBUTE)}
WHOLE_RUN = ("sessionize", "fit", "predict", "attribute")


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
    earlier: dict[str, Manifest] = {}
    if SESSIONIZE.name not in wanted:
        run_id = run_id or lineage.run_to_continue(output, settings, SESSIONIZE)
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
        settings, given_model = adopt_model(settings)
    for manifest in built_on:
        lineage.require_compatible(STAGES[manifest.stage], manifest, settings)
    for name in settings.models:
        model_named(name)

    spark = session()
    with borrowed(spark, settings.timezone), ExitStack() as cleanup:
        context = Context(spark, settings, frames or {}, cleanup, output, given_model, earlier)
        made = [_run_stage(context, run_id, stage) for stage in to_run]

    current = lineage.standing([*made, *earlier.values()], list(STAGES.values()))
    publication = Attempt(
        output, run_id, PUBLISH, list(current.values()), lineage.recorded(settings)
    )
    publication.manifest.details = {"job": "attribution", "whole": current.keys() >= set(WHOLE_RUN)}
    results = Results(output, publication.finish())
    log.info("published run %s in %s", run_id, output)
    return results


def _run_stage(context: Context, run_id: str, stage: Stage) -> Manifest:
    parents = [context.done[name] for name in stage.parents]
    attempt = Attempt(
        context.output, run_id, stage.name, parents, lineage.recorded(context.settings)
    )
    stage.work(context, attempt)
    context.done[stage.name] = attempt.finish()
    return attempt.manifest
