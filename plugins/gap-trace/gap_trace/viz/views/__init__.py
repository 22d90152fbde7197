"""What the page can show: the base of all views, a graph that has not run, and an evaluation."""
