"""Choosing routes that avoid the mapped obstacles and the declared ones."""
