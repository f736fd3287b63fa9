"""The commands, the page and the endpoint. Wiring only."""
