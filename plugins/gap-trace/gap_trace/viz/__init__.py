"""`gap viz`: a page that shows a run, two runs side by side, or a graph."""
