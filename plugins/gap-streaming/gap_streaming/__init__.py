"""Streams for gap: nodes that keep publishing, and the observation stream."""
