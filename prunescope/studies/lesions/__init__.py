"""Lesion recall, on planted nodules and on real lesions."""
