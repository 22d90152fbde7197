"""Workflows and results that draw themselves in a notebook, as plain HTML and SVG with no script."""
