"""`model.json`: a run's fitted models, and what it takes to score another log with them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.lake.manifest import check_version
from pmta_spark.lake.runs import MODEL_FILE
from pmta_spark.models import registry
from pmta_spark.models.base import Model
from pmta_spark.paths.timeline import Timeline

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SavedModels:
    models: dict[str, Model]
    timeline: Timeline
    """Of the log that they were fitted on."""
    settings: dict[str, Any]
    """Those that scoring must share with fitting."""
    location: Location | None = None
    """Where they were read from."""

    def dumps(self) -> str:
        saved = {
            "format_version": FORMAT_VERSION,
            "timeline": self.timeline.to_json(),
            "settings": self.settings,
            "models": {name: model.to_json() for name, model in self.models.items()},
        }
        return json.dumps(saved, ensure_ascii=False, allow_nan=False)

    @classmethod
    def read(
        cls, location: Location, model_named: Callable[[str], type[Model]] = registry.model_named
    ) -> "SavedModels":
        try:
            saved = json.loads(location.read_bytes())
            check_version(saved, FORMAT_VERSION, location)
            models = {k: model_named(k).from_json(state) for k, state in saved["models"].items()}
            return cls(models, Timeline.from_json(saved["timeline"]), saved["settings"], location)
        except (OSError, ValueError, KeyError, TypeError):
            raise PmtaError(
                f"{location} is not a saved model. Give --model a run's {MODEL_FILE}, or an "
                "output folder."
            ) from None

    @property
    def columns(self) -> list[str]:
        """Those that the models read."""
        coded = (getattr(model, "features", None) for model in self.models.values())
        return list(
            dict.fromkeys(name for features in coded if features for name in features.columns)
        )

    def chosen(self, names: list[str]) -> list[Model]:
        for name in names:
            if name not in self.models:
                raise PmtaError(
                    f"'{name}' was not fitted; the saved models are: {', '.join(self.models)}. "
                    "Fit again with it in --models."
                )
        return [self.models[name] for name in names]
