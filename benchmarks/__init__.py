"""Measurements of speed and memory. Run them as `python -m benchmarks.NAME`."""
