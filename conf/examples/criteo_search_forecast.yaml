# The Criteo Sponsored Search Conversion Log, for pmta forecast.
# Pass the one file as both --clicks and --conversions.
clicks:
  columns:
    click_id: _c0  # The first column has no name.
    timestamp: click_timestamp
    channel: device_type
conversions:
  where: Sale = 1 AND time_delay_for_conversion >= 0  # -1 means missing.
  columns:
    click_id: _c0
    timestamp: click_timestamp + time_delay_for_conversion
