import pytest

from gap_robot_connector.sim.connector import SimConnector


@pytest.fixture
def sim():
    """Seed 0 has a ball, `object_0`, and a box, `object_1`, to pack."""
    with SimConnector("tabletop", seed=0) as connector:
        yield connector
