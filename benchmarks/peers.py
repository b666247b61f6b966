"""Single-machine attribution packages on a simulated log, from raw Parquet to channel credit.

    python benchmarks/peers.py NAME LOG

It needs `pip install ChannelAttribution marketing-attribution-models matplotlib`, and prints JSON.
Neither takes two tables, so Polars prepares their input, as fast as we know how.
"""

import json
import sys

import polars as pl


def touches(log: str) -> pl.LazyFrame:
    """In order, with `converts` on the last touch before each conversion."""
    exposures = pl.scan_parquet(f"{log}/exposures/*.parquet").select(
        "user_id", "timestamp", "channel"
    )
    conversions = pl.scan_parquet(f"{log}/conversions/*.parquet").select("user_id", "timestamp")
    events = pl.concat([exposures, conversions], how="diagonal").sort(
        "user_id", "timestamp", "channel", nulls_last=True
    )
    is_same_user = pl.col("user_id").shift(-1) == pl.col("user_id")
    converts = (is_same_user & pl.col("channel").shift(-1).is_null()).fill_null(False)
    return events.with_columns(converts=converts).drop_nulls("channel")


def channel_attribution(log: str) -> dict[str, float]:
    from ChannelAttribution import markov_model

    path = pl.col("channel").str.replace_all(" ", "_").str.join(">")
    users = touches(log).group_by("user_id").agg(path.alias("path"), pl.col("converts").any())
    paths = users.group_by("path").agg(
        conversions=pl.col("converts").sum(), others=(~pl.col("converts")).sum()
    )
    credit = markov_model(
        paths.collect().to_pandas(),
        "path",
        "conversions",
        var_null="others",
        ncore=2,
        verbose=False,
        flg_pro=False,
    )
    return dict(
        zip(credit.channel_name.str.replace("_", " "), credit.total_conversions, strict=True)
    )


def marketing_attribution_models(log: str) -> dict[str, float]:
    from mam import MAM

    model = MAM(touches(log).collect(), "session", "channel", "converts", "timestamp", "user_id")
    return dict(model.run_markov().to_polars().select("channels", "attribution").iter_rows())


if __name__ == "__main__":
    peers = {peer.__name__: peer for peer in (channel_attribution, marketing_attribution_models)}
    print(json.dumps(peers[sys.argv[1]](sys.argv[2])))
