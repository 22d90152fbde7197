"""Debugging for gap: explain a run, resume it, and hold it before a visit."""
