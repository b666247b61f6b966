# The Criteo Sponsored Search Conversion Log: a row per click, with the delay to its sale if any.
# Pass the one file as both --exposures and --conversions.
exposures:
  columns:
    timestamp: timestamp_seconds(cast(click_timestamp AS long))
    channel: device_type  # The log has one channel, so the device stands in.
conversions:
  where: Sale = 1 AND time_delay_for_conversion >= 0  # -1 means missing.
  columns:
    timestamp: timestamp_seconds(cast(click_timestamp AS long) + cast(time_delay_for_conversion AS long))
    value: greatest(cast(SalesAmountInEuro AS double), 0)
