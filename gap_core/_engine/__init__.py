"""Compiling a workflow and running it. This implements what `gap_core.context` declares."""
