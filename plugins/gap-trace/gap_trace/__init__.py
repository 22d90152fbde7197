"""The trace folder of a gap run, and the tools that read it."""
