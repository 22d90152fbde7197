"""Answering a run's external calls from a recording."""
