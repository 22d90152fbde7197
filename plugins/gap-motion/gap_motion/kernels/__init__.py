"""The compiled code. Importing any of it loads numba, so the rest of the package does that on first use."""
