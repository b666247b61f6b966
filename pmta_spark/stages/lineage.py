"""Which earlier attempts a command may build on, and whether their settings agree with its own."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from hashlib import sha256
from operator import getitem
from typing import Any

from pmta_spark.errors import PmtaError
from pmta_spark.lake.files import Files, find_files
from pmta_spark.lake.location import SECRET_NAME, Location, redact
from pmta_spark.lake.manifest import Inputs, Manifest
from pmta_spark.lake.partitions import Partitions
from pmta_spark.lake.reading import files_of
from pmta_spark.lake.runs import manifests
from pmta_spark.models.saved import SavedModels
from pmta_spark.paths.columns import WITHHELD, squash
from pmta_spark.settings import Settings, load_settings
from pmta_spark.stages.context import Stage

_OF_THE_COMMAND = {"output", "run_id", "spark", "simulation", "hold", "catalog"}


def recorded(settings: Settings) -> dict[str, Any]:
    """The settings as a manifest keeps them: all that shape results, and no credentials or ids."""

    def clean(value: Any, within: str) -> Any:
        if isinstance(value, dict):
            hidden = [key for key in value if within == "options" and re.search(SECRET_NAME, key)]
            return {key: clean(item, key) for key, item in value.items() if key not in hidden}
        return redact(value) if isinstance(value, str) else value

    dumped = settings.model_dump(mode="json", by_alias=True, exclude=_OF_THE_COMMAND)
    for source in (value for value in dumped.values() if isinstance(value, dict)):
        if _may_name_users(source):
            source["where"] = WITHHELD + sha256(source["where"].encode()).hexdigest()[:16]
    return clean(dumped, "")


def _may_name_users(source: dict[str, Any]) -> bool:
    """As does a filter that leaves out the staff's ids."""
    where = source.get("where") or ""
    ids = {
        squash(word)
        for word in re.findall(r"\w+", source.get("columns", {}).get("user_id", "user_id"))
    }
    compared = re.findall(r"(?i)(\w+)`?\s*(?:[!=<>]+|(?:not\s+)?(?:in|r?like)\b)", where)
    return not where.startswith(WITHHELD) and any(squash(name) in ids for name in compared)


def inputs(
    stage: Stage, settings: Settings, frames: Collection[str], model: SavedModels | None
) -> Inputs:
    """What a stage is about to read."""
    found: Inputs = {}
    for name in stage.reads:
        source = getattr(settings, name)
        if name != "model" and (name in frames or source.path):
            files = files_of(source, Partitions.needed(name, settings))
            found[name] = _described(files) if files else None
    if "model" in stage.reads and model and model.location and (file := find_files(model.location)):
        found["model"] = _described(file) | {
            "location": str(model.location),
            "run_id": model.location.parent.parent.name,
        }
    return found


def _described(files: Files) -> dict[str, Any]:
    return {"files": len(files.sizes), "bytes": sum(files.sizes), "fingerprint": files.fingerprint}


def settings_of(manifest: Manifest) -> dict[str, Any]:
    """With the defaults of any settings that are newer than it."""
    return recorded(load_settings(manifest.settings))


def inherit(settings: Settings, earlier: Manifest) -> Settings:
    """Fill in what the user left unsaid from an earlier stage of the run."""
    return load_settings(earlier.settings, settings.explicit())


def differences(keys: Iterable[str], then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    def between(key: str, old: Any, new: Any) -> list[str]:
        if isinstance(old, dict) and old.keys() == new.keys():
            return [
                found for name in old for found in between(f"{key}.{name}", old[name], new[name])
            ]
        return [f"{key} was {json.dumps(old)}, and is now {json.dumps(new)}"] * (old != new)

    def value(settings: Any, key: str) -> Any:
        return reduce(getitem, key.split("."), settings)

    return [found for key in keys for found in between(key, value(then, key), value(now, key))]


def require_compatible(stage: Stage, manifest: Manifest, settings: Settings) -> None:
    if changed := differences(stage.depends_on, settings_of(manifest), recorded(settings)):
        raise PmtaError(
            f"The {stage.name} stage of run {manifest.run_id} was made with other settings: "
            f"{'; '.join(changed)}. Run pmta {stage.name} again, or leave those settings out."
        )


def require_same_files(stage: Stage, manifest: Manifest, settings: Settings) -> None:
    """Someone who names the inputs again expects results from what they hold now."""
    settings = inherit(settings, manifest)
    require_compatible(stage, manifest, settings)
    for name, now in inputs(stage, settings, (), None).items():
        if now != manifest.inputs.get(name):
            raise PmtaError(
                f"The {name} have changed since run {manifest.run_id} read them. Run pmta "
                f"{stage.name} again or, to go on with that run, give its --run-id."
            )


def run_to_continue(
    output: Location, settings: Settings, first: Stage, may_start_anew: bool
) -> str | None:
    """Of the runs whose first stage agrees with the settings, the last to finish that stage.

    If none agrees, then either none or the last of all, whose differences are then reported.
    """
    starts = [start for start in manifests(output, first.name) if not start.stopped]
    for start in starts:
        if not differences(
            first.depends_on, settings_of(start), recorded(inherit(settings, start))
        ):
            return start.run_id
    return starts[0].run_id if starts and not may_start_anew else None


def standing(attempts: Sequence[Manifest], stages: Sequence[Stage]) -> dict[str, Manifest]:
    """Each stage's first attempt in `attempts` that was built on its parents' standing ones."""
    chosen: dict[str, Manifest] = {}
    for stage in stages:
        for attempt in attempts:
            folders = {manifest.folder for manifest in chosen.values()}
            is_sound = not attempt.stopped and folders.issuperset(attempt.parents.values())
            if attempt.stage == stage.name and is_sound:
                chosen[stage.name] = attempt
                break
    return chosen
