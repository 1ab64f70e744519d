"""The CPU with NumPy and SciPy alone, which needs no compiler."""
