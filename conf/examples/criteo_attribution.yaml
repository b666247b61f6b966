# The Criteo Attribution Modeling for Bidding data set: a row per impression, which repeats the
# conversion that followed it, if any. Pass the one file as both --exposures and --conversions.
# Its times are seconds from the first impression, so they are given an arbitrary start: 2017-01-01.
exposures:
  columns:
    user_id: uid
    timestamp: 1483228800 + timestamp
    channel: campaign
    kind: if(click = 1, 'click', 'view')
conversions:
  where: conversion = 1
  columns:
    user_id: uid
    timestamp: 1483228800 + conversion_timestamp
# Impressions stop after 30 days, and conversions 30 days later.
as_of: 2017-01-31
