"""The Evaluate screen: sweeps, tunings and lesion cohorts."""
