"""The `gap_cassette` fixture and `--gap-record`. Every pytest loads this, so it imports nothing of gap's."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from gap_cassette.fixture import CassetteFixture


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("gap").addoption(
        "--gap-record", action="store_true", help="Run the tests that use gap_cassette live, and record them."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "gap_cassette(path=None, match='strict', skip_missing=False): set up the gap_cassette fixture",
    )


@pytest.fixture
def gap_cassette(request: pytest.FixtureRequest) -> CassetteFixture:
    """This test's cassette: replayed, or recorded under --gap-record."""
    from gap_cassette.fixture import CassetteFixture

    marker = request.node.get_closest_marker("gap_cassette")
    return CassetteFixture(request, *marker.args, **marker.kwargs) if marker else CassetteFixture(request)
