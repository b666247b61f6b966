"""Every setting, and how files and flags combine into them. `docs/settings.md` explains each."""

from pmta_spark.settings.loading import load_settings
from pmta_spark.settings.schema import FitSettings, Input, Settings

__all__ = ["FitSettings", "Input", "Settings", "load_settings"]
