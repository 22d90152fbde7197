import pytest

import gap
from gap_robot_connector import example


@pytest.fixture(scope="session")
def demo_trace(tmp_path_factory):
    with gap.connector.sim("tabletop", seed=0) as sim:
        result = gap.execute(example("pack-bin"), sim, trace_dir=tmp_path_factory.mktemp("demo"))
    assert result.success, result.error
    return result.trace_path
