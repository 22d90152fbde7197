"""One walker over values, and what is built on it: copying, comparing, redacting and JSON."""
