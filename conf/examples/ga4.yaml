# GA4's BigQuery export (events_*), extracted as Parquet or JSON Lines.
# Pass the one folder as both --exposures and --conversions.
exposures:
  where: event_name = 'session_start'
  columns:
    user_id: user_pseudo_id
    timestamp: event_timestamp
    # traffic_source is a user's first source ever; collected_traffic_source is this event's.
    channel: >
      CASE
        WHEN collected_traffic_source.gclid IS NOT NULL THEN 'Paid search'
        WHEN lower(collected_traffic_source.manual_medium) IN ('cpc', 'ppc') THEN 'Paid search'
        WHEN lower(collected_traffic_source.manual_medium) = 'organic' THEN 'Organic search'
        WHEN lower(collected_traffic_source.manual_medium) = 'email' THEN 'Email'
        WHEN collected_traffic_source.manual_source RLIKE '(?i)facebook|instagram|tiktok' THEN 'Social'
        WHEN collected_traffic_source.manual_source IS NULL THEN 'Direct'
        ELSE 'Other'
      END
    device: device.category
conversions:
  where: event_name = 'purchase'
  columns:
    user_id: user_pseudo_id
    timestamp: event_timestamp
    value: ecommerce.purchase_revenue
    conversion_id: ecommerce.transaction_id
features:
  rate: [device]
