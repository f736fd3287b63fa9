"""The command line and the page. Wiring only."""
