"""The Routes screen."""
