"""Write a simulated campaign's logs."""

from dataclasses import fields, replace

from pydantic import TypeAdapter, ValidationError
from pyspark.sql import SparkSession

from pmta_spark.errors import PmtaError, chosen, suggestion
from pmta_spark.lake.location import Location
from pmta_spark.progress import step
from pmta_spark.session import borrowed
from pmta_spark.settings import Settings
from pmta_spark.settings.loading import explain
from pmta_spark.simulation.campaign import PRESETS, VARIANTS, Campaign
from pmta_spark.simulation.logs import simulate, spend_of


def campaign_of(settings: Settings) -> Campaign:
    wanted = settings.simulation
    variant = chosen(wanted.variant, VARIANTS, "simulation.variant")
    known = [field.name for field in fields(Campaign)]
    for key in wanted.campaign.keys() - known:
        raise PmtaError(f"'simulation.campaign.{key}' is not a setting.{suggestion(key, known)}")
    varied = replace(PRESETS[wanted.preset](), **variant)
    try:
        campaign = TypeAdapter(Campaign).validate_python(vars(varied) | wanted.campaign)
    except ValidationError as error:
        raise PmtaError(explain(error, "simulation.campaign")) from None
    channels = [channel.name for channel in campaign.channels]
    named = {*campaign.scales, *campaign.companions, *campaign.companions.values()}
    for name in named - {*channels}:
        raise PmtaError(f"The campaign has no channel '{name}'.{suggestion(name, channels)}")
    return campaign.with_rows(wanted.rows) if wanted.rows else campaign


def write_simulation(
    spark: SparkSession, settings: Settings, folder: Location
) -> dict[str, Location]:
    campaign = campaign_of(settings)
    names = ["exposures" if campaign.repeats is None else "clicks", "conversions"]
    locations = {name: folder / name for name in names + ["spend"] * (campaign.repeats is None)}
    for location in locations.values():
        if location.exists():
            raise PmtaError(
                f"{location} exists, and nothing is overwritten. Choose another --output."
            )
    tables = simulate(spark, campaign, settings.simulation.seed)
    with borrowed(spark, settings.timezone):
        for name, table in zip(names, tables, strict=True):
            with step(f"simulate: {name}"):
                table.write.parquet(locations[name].uri)
        if "spend" in locations:
            exposures = spark.read.parquet(locations["exposures"].literal_glob)
            spend_of(exposures, campaign).write.parquet(locations["spend"].uri)
    return locations
