"""Simulated cameras, which cast rays or draw with OpenGL."""
