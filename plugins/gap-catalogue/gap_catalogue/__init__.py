"""Teach items from a few camera views, and find them again."""
