"""`gap new`, `gap tools`, `gap schema` and `gap completion`."""
