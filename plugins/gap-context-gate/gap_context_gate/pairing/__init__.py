"""Pairing each frame with its context, and waiting for context that arrives late."""
