"""For the modules here whose names come from a plugin."""

from collections.abc import Iterator
from contextlib import contextmanager

from gap_core._plugins.hints import how_to_install


@contextmanager
def importing(plugin: str) -> Iterator[None]:
    """Around the import of a plugin's names, say how to install it if it is not there."""
    try:
        yield
    except ModuleNotFoundError as fault:
        if fault.name != f"gap_{plugin.replace('-', '_')}":
            raise
        raise ModuleNotFoundError(
            f"This name is a plugin's. {how_to_install(plugin)}", name=fault.name
        ) from None
