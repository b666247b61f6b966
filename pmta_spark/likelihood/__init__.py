"""The maths, on NumPy and SciPy alone. Times are in hours."""
