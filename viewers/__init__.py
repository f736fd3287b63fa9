"""Runs and media in, pictures out. Viewers draw by annotation type, never by method name."""
