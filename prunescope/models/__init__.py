"""One adapter for each model family. This is the only package that imports transformers."""
