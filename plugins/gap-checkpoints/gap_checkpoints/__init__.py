"""Postconditions on the exits of gap subgraphs."""
