"""What runs on the graph's own threads: copying each value, and adding its event to the journal."""
