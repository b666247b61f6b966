# A shop's visits in one tab-separated file. A visit with revenue is also a conversion.
# Pass the one file as both --exposures and --conversions.
exposures:
  columns: {user_id: CUSTOMERID, timestamp: TIMESTAMP_TOUCHPOINT, channel: MARKETINGCHANNEL}
conversions:
  where: REVENUE IS NOT NULL
  columns: {user_id: CUSTOMERID, timestamp: TIMESTAMP_TOUCHPOINT, value: REVENUE}
