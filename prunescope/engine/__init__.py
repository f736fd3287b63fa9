"""Runs a model's stages, caches them and times them."""
