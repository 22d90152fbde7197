"""Run a gap workflow many times, on local processes or a Dask cluster."""
