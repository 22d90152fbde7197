"""One walker over values, and what is built on it: copying, redacting and JSON."""
