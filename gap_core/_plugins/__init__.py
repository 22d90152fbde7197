"""Finding the installed plugins, and the tables of what they give."""
