"""Record a gap run once and replay it with no robot or GPU."""
