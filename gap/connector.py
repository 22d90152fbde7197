"""Opening a simulator or a robot. Use the result as a context manager."""

from gap_core.connector import Connector, real, sim

__all__ = ["Connector", "real", "sim"]
