"""Simulated campaigns, in which the true cause of each conversion is known."""
