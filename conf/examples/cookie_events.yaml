# The common cookie,time,interaction,conversion,conversion_value,channel file.
# Pass the one file as both --exposures and --conversions.
exposures:
  # A conversion's row names the channel that it came through, so it counts as a touch too.
  # To leave those out, add:  where: conversion = 0
  columns: {user_id: cookie, timestamp: time}
conversions:
  where: conversion = 1
  columns: {user_id: cookie, timestamp: time, value: conversion_value}
