"""Scoring with a saved model: find it, and take over the settings that it was fitted under."""

from collections.abc import Callable

from pyarrow import fs

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.lake.runs import MODEL_FILE, fitted, published
from pmta_spark.models.base import Model
from pmta_spark.models.saved import SavedModels
from pmta_spark.settings import Settings, load_settings
from pmta_spark.stages.lineage import differences, recorded


def adopt_model(
    settings: Settings, job: str, model_named: Callable[[str], type[Model]]
) -> tuple[Settings, SavedModels | None]:
    if settings.model is None:
        return settings, None
    location = _locate(Location.of(settings.model), settings, job)
    saved = SavedModels.read(location, model_named)
    settings = load_settings(saved.settings, settings.explicit())
    binding = [key for key in saved.settings if key != "models"]
    if changed := differences(binding, recorded(load_settings(saved.settings)), recorded(settings)):
        raise PmtaError(
            f"The model {location} was fitted with other settings: {'; '.join(changed)}. "
            "Leave those settings out, or fit a new model."
        )
    saved.chosen(settings.models)
    return settings, saved


def _locate(given: Location, settings: Settings, job: str) -> Location:
    """A file is itself. From an output, take the newest model that cannot know the future."""
    if given.info().type != fs.FileType.Directory:
        return given
    if (given / MODEL_FILE).exists():
        return given / MODEL_FILE
    as_of = settings.moment(settings.as_of)
    for results in fitted(published(given), job):
        if as_of is None or results.published.as_of <= as_of.isoformat():
            return results.location(MODEL_FILE)
    until = f" by {as_of:%Y-%m-%d %H:%M} UTC" if as_of else ""
    raise PmtaError(f"{given} holds no model fitted{until}. Fit one first.")
