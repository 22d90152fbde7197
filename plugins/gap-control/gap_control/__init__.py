"""Timeouts, retries, monitors, races, questions and nested workflows."""
