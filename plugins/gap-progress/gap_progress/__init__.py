"""Live progress of a gap run."""
