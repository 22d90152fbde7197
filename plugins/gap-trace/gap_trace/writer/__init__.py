"""The journal, and the background thread that turns it into the files of a trace."""
