"""Run gap graphs as jobs on live streams, held until their context has arrived."""
