"""The All methods screen."""
