# Campaign Manager 360 Data Transfer 2.0. For example:
#   --views 'dt/*_impression_*.csv.gz' --clicks 'dt/*_click_*.csv.gz' --conversions 'dt/*_activity_*.csv.gz'
views:
  columns: &touch
    user_id: nullif(`User ID`, '0')  # Zero stands for everyone whose id is withheld.
    timestamp: Event Time
    channel: Campaign ID
    placement: Placement ID
clicks:
  columns: *touch
conversions:
  # Choose the Floodlight activities that count, such as:  where: "`Activity ID` IN ('123')"
  columns:
    user_id: nullif(`User ID`, '0')
    timestamp: Event Time
    value: Total Revenue
features:
  rate: [placement]
