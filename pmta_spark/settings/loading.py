"""Combine YAML files, dotted keys and mappings into `Settings`. Later layers win."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import yaml
from pydantic import ValidationError

from pmta_spark.errors import PmtaError
from pmta_spark.lake.location import Location
from pmta_spark.settings.schema import Input, Settings

_INPUTS = [name for name, field in Settings.model_fields.items() if field.annotation is Input]
# Keys below these are names of the user's, or of Spark's, and may hold dots themselves.
_FREE_KEYS = ("spark", "options")


def load_settings(*layers: Mapping[str, Any]) -> Settings:
    """Keys may be nested, or dotted like `fit.engine`."""
    merged: dict[str, Any] = reduce(_merge, map(_nest, layers), {})
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise PmtaError(explain(error)) from None


def explain(error: ValidationError, *within: str) -> str:
    """One line for each bad setting."""
    lines = []
    for fault in error.errors():
        key = ".".join(map(str, (*within, *fault["loc"])))
        is_ours = fault["type"] == "value_error"
        why = fault["ctx"]["error"] if is_ours else f"{fault['msg']}, not {fault['input']!r}."
        lines.append(f"Setting {key}: {why}" if key else str(why))
    return "\n".join(lines)


def read_config(path: str) -> dict[str, Any]:
    try:
        content = yaml.safe_load(Location.of(path).read_bytes())
    except OSError:
        raise PmtaError(f"The settings file {path} cannot be read. Check --config.") from None
    except (yaml.YAMLError, ValueError) as error:  # An impossible date is a ValueError.
        raise PmtaError(f"The settings file {path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise PmtaError(f"The settings file {path} must hold `key: value` lines.")
    return content or {}


def parse_assignment(text: str) -> dict[str, Any]:
    """`dotted.key=yaml-value`. SQL is kept as typed, since YAML would strip its quotes."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise PmtaError(f"--set takes key=value, such as fit.engine=spark, not '{text}'.")
    if key.endswith(".separator") and len(character := text.partition("=")[2]) == 1:
        return {key: character}
    is_sql = key.endswith(".where") or ".columns." in key
    if is_sql and not (value.startswith('"') and value.endswith('"')):
        return {key: None if value in ("", "null") and key.endswith(".where") else value}
    try:
        return {key: yaml.safe_load(value)}
    except (yaml.YAMLError, ValueError):
        return {key: value}  # It can only be text, which the setting's own check will judge.


def _nest(layer: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in layer.items():
        head, dot, rest = str(key).partition(".")
        if dot:
            value = {rest: value}
        elif head in _INPUTS and isinstance(value, str):
            value = {"path": value}
        if isinstance(value, Mapping):
            value = dict(value) if head in _FREE_KEYS else _nest(value)
        nested = _merge(nested, {head: value})
    return nested


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in over.items()
    }
