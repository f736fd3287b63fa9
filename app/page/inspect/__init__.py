"""The Inspect screen: two methods on one input, beside the unpruned answer."""
