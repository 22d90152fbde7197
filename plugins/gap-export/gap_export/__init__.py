"""Export a gap trace as an MCAP file, for Foxglove and Rerun."""
