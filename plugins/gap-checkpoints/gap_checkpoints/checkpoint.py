"""A postcondition, and what came of evaluating it."""

from __future__ import annotations

import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gap_core.errors import describe

if TYPE_CHECKING:
    from gap_checkpoints.world import World

WorldFunction = Callable[..., Any]
"""Takes `(world)` or `(world, outputs)`."""


@attrs.frozen
class CheckpointResult:
    name: str
    subgraph: str
    passed: bool
    eval_error: str | None = None
    """What the predicate raised, or why it was not evaluated."""
    diagnostics: dict[str, Any] = attrs.field(factory=dict)
    eval_time_s: float = 0.0
    evaluated: bool = True
    """False when there was no world to read. It has not passed then."""
    weight: float = 1.0


def _check_function(checkpoint: Checkpoint, field: attrs.Attribute[Any], function: WorldFunction) -> None:
    try:
        inspect.signature(function).bind(*_arguments(function, None, None))
    except (TypeError, ValueError):
        raise TypeError(
            f"The {field.name} of {checkpoint.name!r} must be a function of (world) or (world, outputs)"
        ) from None


def _arguments(function: WorldFunction, world: object, outputs: object) -> tuple[object, ...]:
    # In `lambda world, name=name: ...` the second parameter is not for the outputs.
    wants_outputs = any(
        each.name == "outputs" or (each.default is each.empty and each.kind is not each.VAR_KEYWORD)
        for each in list(inspect.signature(function).parameters.values())[1:2]
    )
    return (world, outputs) if wants_outputs else (world,)


def _exit_names(exits: str | Iterable[str] | None) -> tuple[str, ...] | None:
    if exits is None:
        return None
    names = tuple(exits) if isinstance(exits, Iterable) and not isinstance(exits, str) else (exits,)
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"exits is {exits!r}, but must name one or more exits, or be None for all")
    return names


@attrs.frozen
class Checkpoint:
    """What must be true of the world when a subgraph exits normally."""

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    subgraph: str = attrs.field(validator=attrs.validators.instance_of(str))
    predicate: WorldFunction = attrs.field(validator=_check_function)
    rationale: str = ""
    validate: bool = True
    """Whether runs enforce it. One that they do not can still be given to `evaluate`."""
    weight: float = attrs.field(default=1.0, converter=float)
    """Copied to its results, for whoever scores them."""
    diagnostics_fn: WorldFunction | None = attrs.field(
        default=None, validator=attrs.validators.optional(_check_function)
    )
    """Returns a dict that explains the verdict. It cannot change it."""
    exits: tuple[str, ...] | None = attrs.field(default=None, converter=_exit_names)
    """The exits at which it is evaluated; by default, every normal one."""

    def applies_to(self, exit_value: str) -> bool:
        return self.exits is None or exit_value in self.exits

    def evaluate(self, world: World, outputs: Mapping[str, Any] | None = None) -> CheckpointResult:
        """Call the predicate. One that raises has failed."""
        began_at, eval_error, diagnostics = time.perf_counter(), None, {}

        def call(function: WorldFunction) -> Any:
            return function(*_arguments(function, world, dict(outputs or {})))

        try:
            passed = _verdict(call(self.predicate))
        except (Exception, SystemExit) as fault:
            passed, eval_error = False, describe(fault)
        try:
            diagnostics = dict(call(self.diagnostics_fn)) if self.diagnostics_fn else {}
        except (Exception, SystemExit) as fault:
            diagnostics = {"diagnostics_error": describe(fault)}
        elapsed_s = time.perf_counter() - began_at
        return CheckpointResult(
            self.name, self.subgraph, passed, eval_error, diagnostics, elapsed_s, weight=self.weight
        )

    def unevaluated(self, reason: str) -> CheckpointResult:
        return CheckpointResult(self.name, self.subgraph, False, reason, evaluated=False, weight=self.weight)


def _verdict(answer: Any) -> bool:
    if _is_always_true(answer):
        raise TypeError(f"The predicate returned a {type(answer).__name__}. Return True or False.")
    return bool(answer)


def _is_always_true(answer: Any) -> bool:
    """Such as `body.is_grasped` without its brackets, or `[False, False]` without `all`."""
    if isinstance(answer, list | set | dict):
        items = answer.values() if isinstance(answer, dict) else answer
        return any(type(item).__name__ in ("bool", "bool_") for item in items)  # numpy's too.
    return callable(answer) or inspect.isawaitable(answer) or isinstance(answer, Iterator | tuple)
