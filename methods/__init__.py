"""Pruning methods, one to a file: tensors in, a Selection out."""
