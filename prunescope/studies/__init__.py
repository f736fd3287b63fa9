"""Sweeps, lesion recall, route search, benchmarks and checks of a checkpoint."""
