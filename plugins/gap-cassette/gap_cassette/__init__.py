"""Record a gap run once and replay it with no robot or GPU.

`gap_cassette.cassette.Cassette` reads a cassette from Python.
"""
