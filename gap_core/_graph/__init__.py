"""The workflow as data: reading its file, and the shape of its edges."""
