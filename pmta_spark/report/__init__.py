"""The HTML report. It reads a run's small tables, and needs neither Spark nor a network."""
