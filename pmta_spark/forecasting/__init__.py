"""Conversions per click: NBDFM, its competitors, and forecasts of what is still to come."""
