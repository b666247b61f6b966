"""Find the stages that an interrupted run finished, if they would come out the same again."""

from collections.abc import Collection, Sequence

from pmta_spark import __version__
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import Manifest
from pmta_spark.lake.runs import PUBLISH, manifests
from pmta_spark.models.saved import SavedModels
from pmta_spark.settings import Settings
from pmta_spark.stages import lineage
from pmta_spark.stages.context import Stage


def unpublished_stages(
    output: Location,
    settings: Settings,
    stages: Sequence[Stage],
    frames: Collection[str],
    model: SavedModels | None,
) -> dict[str, Manifest]:
    """Of the last run that was never published and started as this one would."""
    attempts, now = manifests(output, run_id=settings.run_id), lineage.recorded(settings)
    publications = (a for a in attempts if a.stage == PUBLISH and not a.stopped)
    seen = {folder for publication in publications for folder in publication.parents.values()}
    failed = {attempt.run_id for attempt in attempts if attempt.stopped}
    # A run that is neither named nor failed may still be going, so only its twin may join it.
    left = [
        attempt
        for attempt in attempts
        if attempt.folder not in seen
        and attempt.package_version == __version__
        and (settings.run_id or attempt.run_id in failed or attempt.settings == now)
    ]
    if not left:
        return {}
    inputs = {stage.name: lineage.inputs(stage, settings, frames, model) for stage in stages}
    same = [
        attempt
        for stage in stages
        if None not in inputs[stage.name].values()
        for attempt in left
        if (attempt.stage, attempt.inputs) == (stage.name, inputs[stage.name])
        and not lineage.differences(
            (*stage.depends_on, *stage.shaped_by), lineage.settings_of(attempt), now
        )
    ]
    # Later commands take a run's newest attempts, so only those may be resumed.
    of_run = [attempt for attempt in attempts if same and attempt.run_id == same[0].run_id]
    return lineage.standing(
        [a for a in lineage.standing(of_run, stages).values() if a in same], stages
    )
