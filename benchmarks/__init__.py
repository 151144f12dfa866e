"""Measurements of speed, statistical coverage and resilience."""
