import pytest


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch, _own_folder_and_settings):
    """Tests here leave stuck nodes behind on purpose."""
    monkeypatch.setenv("GAP_PARALLEL_CANCEL_GRACE_S", "0.2")
