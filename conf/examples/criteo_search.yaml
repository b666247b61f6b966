# The Criteo Sponsored Search Conversion Log: a row per click, with the delay to its sale if any.
# Pass the one file as both --exposures and --conversions.
exposures:
  columns:
    timestamp: click_timestamp
    channel: device_type  # The log has one channel, so the device stands in.
conversions:
  where: Sale = 1 AND time_delay_for_conversion >= 0  # -1 means missing.
  columns:
    timestamp: click_timestamp + time_delay_for_conversion
    value: nullif(cast(SalesAmountInEuro AS double), -1)
