from types import SimpleNamespace

import pytest

from gap_context_gate import job, manager
from gap_messages import message


@pytest.fixture
def clock(monkeypatch):
    """The clock by which live frames age. It moves only when a test adds to `now`."""
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    for module in (job, manager, message):
        monkeypatch.setattr(module, "wall", clock)
    return clock
