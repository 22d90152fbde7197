"""Debugging for gap: explain a run, resume it, and pause it before a visit."""
