"""Converting paths built without Spark."""

import pyarrow as pa
from logs import timeline

from pmta_spark.models.credit import shares
from pmta_spark.paths.journeys import Journeys

TOUCH = pa.struct({"channel": pa.string(), "kind": pa.string(), "delay_hours": pa.float64()})


def journeys_of(paths):
    """A path is a string with a letter for each touch, a day apart. Capitals are clicks."""
    rows = [
        [
            {
                "channel": letter.lower(),
                "kind": "click" if letter.isupper() else "view",
                "delay_hours": 24.0 * (len(path) - 1 - position),
            }
            for position, letter in enumerate(path)
        ]
        for path in paths
    ]
    return Journeys(pa.record_batch([pa.array(rows, pa.list_(TOUCH))], names=["touches"]))


def credit(model, *paths):
    """For each touch, and what no touch earns for each path."""
    journeys = journeys_of(paths)
    return shares(journeys, model.weigh(journeys, timeline()))
