"""Scripts that maintain the project. Run them as `python -m scripts.NAME`."""
