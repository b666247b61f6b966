"""Reading logs, and publishing and loading runs."""
