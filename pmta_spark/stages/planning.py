"""Which run a command belongs to, which of its stages stand, and which are to be run."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Inputs, Manifest, fresh_name
from pmta_spark.lake.runs import PUBLISH, manifests, published
from pmta_spark.models.registry import model_named
from pmta_spark.models.saved import SavedModels
from pmta_spark.settings import Settings, load_settings
from pmta_spark.stages import lineage
from pmta_spark.stages.attribute import ATTRIBUTE
from pmta_spark.stages.context import Stage
from pmta_spark.stages.evaluate import EVALUATE
from pmta_spark.stages.given_model import adopt_model
from pmta_spark.stages.modelling import FIT, PREDICT
from pmta_spark.stages.resuming import unpublished_stages
from pmta_spark.stages.sessionize import SESSIONIZE

log = logging.getLogger(__name__)

REPORT = Stage("report", None, ("sessionize", "fit", "attribute"), depends_on=())
STAGES = {stage.name: stage for stage in (SESSIONIZE, FIT, PREDICT, ATTRIBUTE, EVALUATE, REPORT)}
WHOLE_RUN = ("sessionize", "fit", "predict", "attribute", "report")


@dataclass(frozen=True)
class Plan:
    output: Location
    run_id: str
    settings: Settings
    """With what the user left unsaid taken from earlier stages and the given model."""
    given_model: SavedModels | None
    earlier: dict[str, Manifest]
    to_run: list[Stage]

    def logs(self) -> Inputs:
        """Those that the run has read, or is about to."""
        if SESSIONIZE.name in self.earlier:
            return self.earlier[SESSIONIZE.name].inputs
        return lineage.inputs(SESSIONIZE, self.settings, (), None)


def output_of(settings: Settings) -> Location:
    if settings.output is None:
        raise PmtaError("No output was given. Pass --output with a folder for the results.")
    output = Location.of(settings.output)
    output.exists()  # Refuses a store that cannot be reached, before any work is done.
    return output


def plan_for(settings: Settings, wanted: Sequence[str], frames: Collection[str]) -> Plan:
    """`frames` names the inputs that were given as DataFrames."""
    output = output_of(settings)
    if EVALUATE.name in wanted and "models" in settings.model_fields_set:
        settings = load_settings({"evaluate.models": settings.models}, settings.explicit())
    # Nothing shows that a DataFrame is the same as before.
    is_new_log = SESSIONIZE.name in wanted or any(name in frames for name in SESSIONIZE.reads)
    earlier = {} if is_new_log else _stages_to_build_on(output, settings, wanted)

    needed = {parent for name in wanted if name != PUBLISH for parent in STAGES[name].parents}
    needed = (needed | earlier.keys() if PUBLISH in wanted else needed) - set(wanted)
    built_on = [manifest for name, manifest in earlier.items() if name in needed]
    given = settings
    if built_on:
        settings = lineage.inherit(settings, built_on[-1])
    to_run = [s for s in STAGES.values() if s.name in wanted or s.name in needed - earlier.keys()]
    given_model = None
    if SESSIONIZE in to_run or FIT in to_run:
        settings, given_model = adopt_model(settings, "attribution", model_named)
    for manifest in built_on:
        # Publishing makes nothing, so sibling stages need not agree with each other.
        own = settings if to_run else lineage.inherit(given, manifest)
        lineage.require_compatible(STAGES[manifest.stage], manifest, own)
    settings = _with_suitable_models(settings, frames)

    if SESSIONIZE.name in wanted:
        on_spark = [stage for stage in to_run if stage.work]
        earlier = unpublished_stages(output, settings, on_spark, frames, given_model)
        to_run = [stage for stage in to_run if stage.name not in earlier]
    run_id = earlier[SESSIONIZE.name].run_id if earlier else settings.run_id or fresh_name()
    if earlier and is_new_log:
        log.info("resuming run %s, which has finished %s", run_id, ", ".join(earlier))
    return Plan(output, run_id, settings, given_model, earlier, to_run)


def _stages_to_build_on(
    output: Location, settings: Settings, wanted: Sequence[str]
) -> dict[str, Manifest]:
    has_log = any(getattr(settings, name).path for name in ("conversions", "path_table"))
    may_start_anew, run_id = EVALUATE.name in wanted and has_log, settings.run_id
    if list(wanted) == [REPORT.name] and not (run_id or has_log):  # The one that readers see.
        credited = (run for run in published(output) if ATTRIBUTE.name in run.published.parents)
        run_id = next((run.run_id for run in credited), None)
    run_id = run_id or lineage.run_to_continue(output, settings, SESSIONIZE, may_start_anew)
    attempts = manifests(output, run_id=run_id) if run_id else []
    earlier = lineage.standing(attempts, list(STAGES.values()))
    if not earlier and (PUBLISH in wanted or not has_log):
        which = f"run '{run_id}'" if run_id else "run"
        raise PmtaError(
            f"{output} holds no {which} to continue. Start with pmta run or sessionize."
        )
    if earlier and has_log and settings.run_id is None:
        lineage.require_same_files(SESSIONIZE, earlier[SESSIONIZE.name], settings)
    fit = earlier.get(FIT.name)
    if fit and settings.model and fit.settings["model"] != lineage.recorded(settings)["model"]:
        del earlier[FIT.name]  # The run is to be scored with another model.
    return lineage.standing(list(earlier.values()), list(STAGES.values()))


def _with_suitable_models(settings: Settings, frames: Collection[str]) -> Settings:
    """Refuse unknown models and, for a path table, whatever needs times."""
    timed = [name for name in settings.models if model_named(name).needs_times]
    if settings.path_table.path is None and "path_table" not in frames:
        return settings
    if "models" not in settings.model_fields_set:
        untimed = [name for name in settings.models if name not in timed]
        settings, timed = load_settings(settings.explicit(), {"models": ["markov", *untimed]}), []
    dated = {"--from": settings.report_from, "--to": settings.report_to, "--since": settings.since}
    timed += [flag for flag, value in (dated | {"--catalog": settings.catalog}).items() if value]
    if timed:
        raise PmtaError(f"A path table has no times, which {', '.join(timed)} would need.")
    return settings
