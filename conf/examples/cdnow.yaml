# CDNOW's purchases (Fader and Hardie), for pmta forecast: a customer's first purchase is the click,
# and later ones are its conversions. Pass the one file as both --clicks and --conversions.
clicks:
  # Of the rows with one click_id the earliest stands, and the rest count as duplicates.
  columns:
    click_id: customer_id
    timestamp: date
    first_amount: sum(dollar_value) OVER (PARTITION BY customer_id, date)
conversions:
  where: date > min(date) OVER (PARTITION BY customer_id)
  columns:
    click_id: customer_id
    timestamp: date
    conversion_id: concat(customer_id, '-', date)  # Purchases on one day are one.
features:
  rate: [first_amount]
forecast:
  window_days: 365
