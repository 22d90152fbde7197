"""Streaming nodes and the observation stream for gap."""
