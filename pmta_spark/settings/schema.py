"""The settings, with their types, defaults and limits."""

import codecs
from collections.abc import Collection
from datetime import datetime, time, timedelta, timezone
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pmta_spark.errors import suggestion
from pmta_spark.names import CONTEXT_COLUMNS, EARLIEST_YEAR, USUAL_FAN_IN, Family, Grain, Tick

Item = TypeVar("Item")

# Exposures and clicks may also define features, under any name.
_COLUMNS_OF = {
    "conversions": ("user_id", "click_id", "timestamp", "value", "conversion_id"),
    "path_table": ("path", "conversions", "value", "non_converters"),
}


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _compact_date(given: Any) -> Any:
    """20250601 is a date, not a count of seconds."""
    is_compact = len(str(given)) == 8 and str(given).isdigit()
    return datetime.strptime(str(given), "%Y%m%d") if is_compact else given


def _recent(moment: datetime) -> datetime:
    """2025 and 202506 would be taken for seconds into 1970."""
    if moment.year < EARLIEST_YEAR:
        raise ValueError("give a whole date or time, such as 2025-06-01.")
    return moment


Moment = Annotated[datetime, BeforeValidator(_compact_date), AfterValidator(_recent)]
Several = Annotated[
    list[Item], BeforeValidator(_as_list), AfterValidator(lambda items: list(dict.fromkeys(items)))
]
"""A list, which may also be typed as one item, or as `a,b`."""

ColumnName = Annotated[str, Field(pattern=r"^[^`.]+$")]
Share = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[float, Field(gt=0, le=3_660)]
WholeDays = Annotated[int, Field(gt=0, le=3_660)]


def _hint(wrong: str, known: Collection[str]) -> str:
    return suggestion(wrong, known) or f" The choices are: {', '.join(known)}."


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        populate_by_name=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known and key not in cls.model_fields:
                raise ValueError(f"'{key}' is not a setting.{_hint(str(key), known)}")
        return given


class Input(Section):
    """One input table."""

    path: str | None = None
    format: str | None = None
    columns: dict[str, str] = {}
    where: str | None = None
    partition: str | None = None
    encoding: str = "utf-8"
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    multiline: bool | None = None
    time_format: str | None = None
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None
    options: dict[str, str | bool] = {}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding like utf-8 or cp1252.") from None
        return codecs.lookup(name).name.removesuffix("-sig")

    @field_validator("separator", mode="before")
    @classmethod
    def _typed_tab(cls, given: Any) -> Any:
        return "\t" if given in ("tab", "\\t") else given

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given


class FeatureSettings(Section):
    rate: Several[ColumnName] = []
    delay: Several[ColumnName] = []
    delay_by_channel: Several[ColumnName] = []
    numeric: Several[ColumnName] = []
    bins: Annotated[int, Field(ge=2, le=100)] = 8
    context: bool = False

    @property
    def named(self) -> list[str]:
        return list(dict.fromkeys([*self.rate, *self.delay, *self.delay_by_channel]))

    def used_in(self, columns: Collection[str]) -> tuple[list[str], list[str]]:
        """The features of the rate and of the delay, given the columns that a log has."""
        automatic = ["kind", *(CONTEXT_COLUMNS if self.context else ())]
        present = [name for name in automatic if name in columns]

        def with_present(names: list[str]) -> list[str]:
            return [name for name in dict.fromkeys([*present, *names]) if name != "channel"]

        return with_present(self.rate), with_present([*self.delay, *self.delay_by_channel])


class FitSettings(Section):
    delay: Family = "two_speeds"
    baseline: bool = True
    prior_scale: PositiveFloat = 1
    fold: bool = True
    sample: Annotated[float, Field(gt=0, le=1)] = 1
    engine: Literal["auto", "spark", "driver"] = "auto"
    driver_cap_mb: PositiveFloat = 256
    partitions: PositiveInt | None = None
    tree_fan_in: Annotated[int, Field(ge=2)] = USUAL_FAN_IN
    tolerance: PositiveFloat = 1e-3
    max_passes: PositiveInt = 1_000


class ChannelSettings(Section):
    direct: Several[str] = []
    search: Several[str] = []
    search_ads: Literal["include", "exclude", "conversions"] = "include"

    @model_validator(mode="after")
    def _search_is_named(self) -> "ChannelSettings":
        if self.search_ads != "include" and not self.search:
            raise ValueError("search_ads needs the search channels. Set channels.search.")
        return self


class CleaningSettings(Section):
    min_touches: PositiveInt = 1
    reconversion_days: Annotated[float, Field(ge=0)] = 0


class TimeDecaySettings(Section):
    half_life_days: PositiveFloat = 7


class PositionSettings(Section):
    weights: Annotated[
        list[Annotated[float, Field(ge=0)]],
        BeforeValidator(_as_list),
        Field(min_length=3, max_length=3),
    ] = [0.4, 0.2, 0.4]


class MarkovSettings(Section):
    order: Annotated[int, Field(ge=1, le=20)] = 1


class ShapleySettings(Section):
    prior_paths: PositiveFloat = 20


class LogisticSettings(Section):
    bags: Annotated[int, Field(ge=1, le=1_000)] = 8
    path_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    channel_share: Annotated[float, Field(gt=0, le=1)] = 0.5


class ReturnsSettings(Section):
    spend_per: Grain | None = None
    scales: Annotated[
        Several[Annotated[float, Field(ge=0, le=2)]], Field(min_length=1, max_length=20)
    ] = [0, 0.5, 0.8, 1.2]
    max_move: Share = 0.2


class EvaluationSettings(Section):
    cutoff: Moment | None = None
    folds: Annotated[int, Field(ge=2, le=20)] = 4
    models: Several[str] = []
    top_n: Several[PositiveInt] = []
    delay_curves: bool = True


class ForecastSettings(Section):
    window_days: Days = 30


class BacktestSettings(Section):
    train_days: WholeDays = 21
    test_days: WholeDays = 7


class SimulationSettings(Section):
    preset: Literal["demo", "paper", "clicks"] = "demo"
    variant: str = "B"
    rows: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    campaign: dict[str, Any] = {}


class Settings(Section):
    exposures: Input = Input()
    views: Input = Input()
    clicks: Input = Input()
    conversions: Input = Input()
    path_table: Input = Input()
    spend: Input = Input()
    output: str | None = None
    run_id: Annotated[str, Field(pattern=r"^\w[\w.+=-]{0,199}$")] | None = None
    hold: bool = False
    catalog: Annotated[str, Field(pattern=r"^\w+(\.\w+)?$")] | None = None
    model: str | None = None
    models: Annotated[Several[str], Field(min_length=1)] = [
        "pmta",
        "last_touch",
        "first_touch",
        "linear",
        "time_decay",
        "position_based",
    ]

    timezone: str = "UTC"
    tick: Tick | None = None
    as_of: Moment | None = None
    observed_from: Moment | None = None
    since: Moment | None = None
    report_from: Moment | None = Field(None, alias="from")
    report_to: Moment | None = Field(None, alias="to")
    lookback_days: Days = 30
    max_touches: Annotated[int, Field(ge=1, le=100_000)] = 1_000
    horizon_days: Annotated[Several[WholeDays], Field(min_length=1, max_length=100)] = [7, 15, 30]
    max_rejected_share: Share = 0.01
    max_silence_hours: Annotated[float, Field(ge=0, le=1e6)] = 0
    slices: Annotated[int, Field(ge=1, le=1_000)] | None = None
    max_events_per_day: PositiveInt = 5_000

    features: FeatureSettings = FeatureSettings()
    roll_up: Several[Annotated[str, Field(pattern=r"^\w+$")]] = []
    channels: ChannelSettings = ChannelSettings()
    cleaning: CleaningSettings = CleaningSettings()
    fit: FitSettings = FitSettings()
    time_decay: TimeDecaySettings = TimeDecaySettings()
    position_based: PositionSettings = PositionSettings()
    markov: MarkovSettings = MarkovSettings()
    shapley: ShapleySettings = ShapleySettings()
    logistic_regression: LogisticSettings = LogisticSettings()
    returns: ReturnsSettings = ReturnsSettings()
    evaluate: EvaluationSettings = EvaluationSettings()
    forecast: ForecastSettings = ForecastSettings()
    backtest: BacktestSettings = BacktestSettings()
    simulation: SimulationSettings = SimulationSettings()
    spark: dict[str, str | bool] = {}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name != "UTC" and name not in (zones := available_timezones()):
            raise ValueError(f"'{name}' is not a zone like Europe/Paris.{suggestion(name, zones)}")
        return name

    @model_validator(mode="after")
    def _known_column_names(self) -> "Settings":
        """A slip here would pass for an optional column that is absent."""
        for table, known in _COLUMNS_OF.items():
            for name in getattr(self, table).columns.keys() - set(known):
                raise ValueError(f"'{table}.columns.{name}' is not a setting.{_hint(name, known)}")
        return self

    @model_validator(mode="after")
    def _sound_dates(self) -> "Settings":
        since, start = self.moment(self.since), self.moment(self.report_from)
        if since and start and start < since:
            raise ValueError("`from` is before `since`, so its conversions would lack touches.")
        if since and self.cleaning.min_touches > 1:
            raise ValueError("cleaning.min_touches counts a user's whole log, which `since` cuts.")
        for moment in filter(
            None, (start or since, self.moment(self.report_to), self.moment(self.as_of))
        ):
            midnight = datetime.combine(moment.astimezone(ZoneInfo(self.timezone)), time())
            if self.catalog and moment != self.moment(midnight):
                raise ValueError("A catalog's dates are replaced whole, so give dates, not times.")
        return self

    @property
    def exposures_from(self) -> datetime | None:
        """The midnight before which no touch bears on conversions from `since` on."""
        if (since := self.moment(self.since)) is None:
            return None
        zone, back = (
            ZoneInfo(self.timezone),
            timedelta(self.lookback_days * (1 + self.features.context)),
        )
        start = datetime.combine(since.astimezone(zone), time(), zone)
        # Across a clock change, days on the calendar and days of 24 hours differ.
        earliest = min(start - back, (start.astimezone(timezone.utc) - back).astimezone(zone))
        return datetime.combine(earliest, time(), zone)

    @property
    def touch_columns(self) -> list[str]:
        """The exposures' columns that the user named for one purpose or another."""
        return list(dict.fromkeys([*self.features.named, *self.roll_up]))

    def moment(self, given: datetime | None) -> datetime | None:
        """A time setting as an instant. One typed without a zone is in `timezone`."""
        if given is None:
            return None
        zone = given.tzinfo or ZoneInfo(self.timezone)
        return given.replace(tzinfo=zone).astimezone(timezone.utc)

    def explicit(self) -> dict[str, Any]:
        """What the user set, as opposed to the defaults."""
        return self.model_dump(mode="json", exclude_unset=True, by_alias=True)
