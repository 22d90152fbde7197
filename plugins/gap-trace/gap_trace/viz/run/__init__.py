"""The view of a run: its visits, values, pictures and problems."""
