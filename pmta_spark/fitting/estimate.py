"""From rows and a layout to fitted parameters, as the settings direct."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pmta_spark.errors import PmtaError
from pmta_spark.fitting.engines import Source, open_engine
from pmta_spark.fitting.optimiser import Fit, maximise
from pmta_spark.likelihood.layout import Layout

if TYPE_CHECKING:
    from pmta_spark.settings import FitSettings

MAX_PARAMETERS = 2_000_000


def estimate(sources: Sequence[Source], layout: Layout, settings: "FitSettings") -> Fit:
    if layout.size > MAX_PARAMETERS:
        raise PmtaError(
            f"The model would have {layout.size:,} parameters, and the limit is "
            f"{MAX_PARAMETERS:,}. Name fewer columns in features.delay_by_channel."
        )
    with open_engine(sources, settings) as engine:
        widened = layout.with_prior_sds(
            e.prior_sd * settings.prior_scale for e, _ in layout.effects()
        )
        return maximise(engine, widened, settings.tolerance, settings.max_passes)
