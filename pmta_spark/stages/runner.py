"""Run stages in order, and publish their results together."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial

from pyspark.sql import DataFrame, SparkSession

from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Attempt, Manifest
from pmta_spark.lake.runs import PUBLISH, Results
from pmta_spark.session import borrowed
from pmta_spark.settings import Settings
from pmta_spark.stages import catalog, lineage
from pmta_spark.stages.context import Context, Stage
from pmta_spark.stages.intake import is_given
from pmta_spark.stages.planning import ATTRIBUTE, REPORT, STAGES, WHOLE_RUN, Plan, plan_for
from pmta_spark.stages.report import write_report
from pmta_spark.stages.spend import read_spend

log = logging.getLogger(__name__)


def execute(
    session_of: Callable[[Plan], SparkSession],
    settings: Settings,
    wanted: Sequence[str],
    frames: Mapping[str, DataFrame] | None = None,
) -> Results:
    """Run the `wanted` stages, and any parent that their run still lacks.

    The session is asked for only once the settings have been found sound, and only if needed.
    """
    frames = frames or {}
    plan = plan_for(settings, wanted, frames)
    settings, output, recorded = plan.settings, plan.output, lineage.recorded(plan.settings)
    done, session = dict(plan.earlier), cache(partial(session_of, plan))
    if on_spark := [stage for stage in plan.to_run if stage.work]:
        spark = session()
        with borrowed(spark, settings.timezone), ExitStack() as cleanup:
            context = Context(spark, settings, frames, cleanup, output, plan.given_model, done)
            if ATTRIBUTE in on_spark and is_given(context, "spend"):
                context.given_spend = read_spend(context)  # So that a slip is found before the fit.
            for stage in on_spark:
                run_stage(context, plan.run_id, stage)

    current = lineage.standing(list(done.values()), list(STAGES.values()))
    is_report_stale = on_spark and REPORT.name in done and ATTRIBUTE.name in current
    if REPORT in plan.to_run or is_report_stale:
        current.pop(REPORT.name, None)
        current[REPORT.name] = write_report(output, list(current.values()), recorded)
    stages = list(current.values())
    if settings.hold and PUBLISH not in wanted:
        flag = f" --catalog {settings.catalog}" if settings.catalog else ""
        log.info("run %s is held: readers will see it after pmta publish%s", plan.run_id, flag)
        return Results(output, Manifest.naming(stages, PUBLISH, "", recorded))
    # Writing an old run's report again must not point the catalog back at its tables.
    fresh = {name: stage for name, stage in current.items() if PUBLISH in wanted or name in wanted}
    point = None
    if settings.catalog and catalog.has_tables(fresh):
        stages.append(catalog.prepare(session(), output, current, fresh, settings))
        point = partial(catalog.point, session(), output, stages[-1])
    is_whole = current.keys() >= set(WHOLE_RUN) - {REPORT.name}
    return publish(output, stages, settings, "attribution", is_whole, point)


def run_stage(context: Context, run_id: str, stage: Stage) -> Manifest:
    assert stage.work is not None
    parents = [context.done[name] for name in stage.parents]
    recorded = lineage.recorded(context.settings)
    with Attempt(context.output, run_id, stage.name, parents, recorded) as attempt:
        attempt.manifest.inputs = lineage.inputs(
            stage, context.settings, context.frames, context.given_model
        )
        attempt.manifest.spark = {
            "version": context.spark.version,
            "application": context.spark.conf.get("spark.app.id", None),
        }
        stage.work(context, attempt)
    context.done[stage.name] = attempt.manifest
    return attempt.manifest


def publish(
    output: Location,
    stages: list[Manifest],
    settings: Settings,
    job: str,
    is_whole: bool,
    last_step: Callable[[], None] | None = None,
) -> Results:
    """One small file makes all of a run's stages visible at once."""
    run_id = stages[0].run_id
    with Attempt(output, run_id, PUBLISH, stages, lineage.recorded(settings)) as publication:
        publication.manifest.details = {"job": job, "whole": is_whole}
        if last_step:
            last_step()
    log.info("published run %s in %s", run_id, output)
    return Results(output, publication.manifest)
