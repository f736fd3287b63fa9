"""Route search: which encoder blocks can be skipped, proved on sealed questions."""
