"""Arithmetic that knows nothing of a spec: array helpers, rank and absorption."""
