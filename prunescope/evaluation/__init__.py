"""From one example to evidence: checks of a checkpoint, sweeps, and route search."""
