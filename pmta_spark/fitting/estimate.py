"""From rows and a layout to fitted parameters, as the settings direct."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame

from pmta_spark.errors import PmtaError
from pmta_spark.fitting.engines import Engine, open_engine
from pmta_spark.fitting.optimiser import Fit, maximise
from pmta_spark.likelihood.block import Block
from pmta_spark.likelihood.layout import Layout

if TYPE_CHECKING:
    from pmta_spark.settings import FitSettings

MAX_PARAMETERS = 2_000_000


def estimate(
    sources: Sequence[DataFrame],
    layout: Layout,
    settings: "FitSettings",
    priors: Sequence[Block] = (),
    for_intervals: bool = False,
) -> Fit:
    """`sources` hold packed blocks. `priors` are any terms besides the layout's Gaussian ones."""
    if layout.size > MAX_PARAMETERS:
        raise PmtaError(
            f"The model would have {layout.size:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}. Name fewer features, above all in features.delay_by_channel."
        )
    with open_engine(sources, settings) as engine:
        return estimate_on(engine, layout, settings, priors, for_intervals)


def estimate_on(
    engine: Engine,
    layout: Layout,
    settings: "FitSettings",
    priors: Sequence[Block] = (),
    for_intervals: bool = False,
) -> Fit:
    scaled = layout.with_prior_sds(e.prior_sd * settings.prior_scale for e, _ in layout.effects())
    return maximise(engine, scaled, settings.tolerance, settings.max_passes, priors, for_intervals)
