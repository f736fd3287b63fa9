"""Loads a stock transformers model, and finds its parts and where its tokens lie."""
