"""How well models predict: recalibration, scores, and the comparison of delay curves."""
