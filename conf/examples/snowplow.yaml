# Snowplow's atomic.events, as a catalog table or unloaded with its column names.
# Pass the one table as both --exposures and --conversions.
exposures:
  where: event = 'page_view' AND coalesce(refr_medium, '') <> 'internal'  # Arrivals only.
  columns:
    user_id: domain_userid
    timestamp: derived_tstamp
    channel: coalesce(mkt_medium, refr_medium, 'direct')
conversions:
  where: event = 'transaction'
  columns:
    user_id: domain_userid
    timestamp: derived_tstamp
    value: tr_total
    conversion_id: tr_orderid
