"""Run a gap workflow many times, on local processes or a Dask cluster."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gap_eval.evaluation import evaluate
    from gap_eval.results import Evaluation, Outcome

__all__ = ["Evaluation", "Outcome", "evaluate"]


def __getattr__(name: str) -> Any:
    # Every `gap` command imports this package, so what it offers loads on first use.
    if name not in __all__:
        raise AttributeError(f"module 'gap_eval' has no attribute {name!r}")
    return getattr(importlib.import_module("gap_eval.evaluation"), name)
