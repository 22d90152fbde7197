"""What a job computes, and from which streams."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol

import attrs

from gap_core.errors import BadInput
from gap_core.findings import listing
from gap_messages import TF, TF_STATIC
from gap_messages.transforms import MAX_GAP_S

DEFAULT_MAX_WAIT_S = 1.0


class Unit(Protocol):
    """The work of one job. It knows nothing of the gate, and is called by one thread at a time.

    It may also have `cancel()`, which is called, perhaps during other work, when its job has no more use for it.
    """

    def set_context(self, values: dict[str, Any], /) -> object:
        """Take the context and aux that changed. The first call has all of them."""

    def accumulate(self, data: dict[str, Any], /) -> object:
        """Take one primary or dynamic aux message, under its input's name."""

    def finalize(self) -> Any:
        """Give the outputs, after each primary message."""


@attrs.frozen
class ContextBinding:
    """Context with no safe default: a job waits until `stream` has a value for its `input`."""

    stream: str
    input: str
    sources: list[str] | None = None
    """The sources whose jobs it applies to. By default, all."""
    max_age_s: float | None = None
    use_stamps: bool = True
    """Whether to compare header stamps, where the frame and the value both have one, instead of data times."""

    def __attrs_post_init__(self) -> None:
        about = f"The binding of {self.input!r}"
        if not self.stream:
            raise BadInput(f"{about} names no stream, so its jobs would wait for ever. Name one.")
        _check_binding(about, self)


@attrs.frozen
class TransformBinding:
    """Context from `/tf` and `/tf_static`: the pose of `frame` in the frame `in_`, at each message's header stamp."""

    frame: str
    in_: str
    input: str
    sources: list[str] | None = None
    max_age_s: float = MAX_GAP_S
    """The longest gap between two of a link's transforms that is interpolated."""

    def __attrs_post_init__(self) -> None:
        about = f"The binding of {self.input!r}"
        if not self.frame or not self.in_:
            raise BadInput(f"{about} has an empty frame name, so its jobs would wait for ever. Name both.")
        _check_binding(about, self)

    @property
    def name(self) -> str:
        """What stands for it among the things that a job lacks."""
        return f"{self.frame} in {self.in_}"


Binding = ContextBinding | TransformBinding


@attrs.frozen
class JobSpec:
    name: str
    unit: Callable[[], Unit]
    """Makes a job's unit, and a fresh one at each reset: a `Graph`, or a class of your own."""
    primary: str
    """The input that each message of a job's source becomes."""
    context: Collection[Binding] = ()
    aux: Mapping[str, str] = attrs.field(factory=dict)
    """Inputs that hold a stream's latest value, and `None` before it has one."""
    dynamic_aux: Mapping[str, str] = attrs.field(factory=dict)
    """Inputs whose every message goes to `accumulate`."""
    max_wait_s: float | None = DEFAULT_MAX_WAIT_S
    """On a live source, a frame that has waited longer than this in all is dropped."""

    def __attrs_post_init__(self) -> None:
        _check_seconds(f"The spec {self.name!r}", "max_wait_s", self.max_wait_s)

    @cached_property
    def _by_source(self) -> dict[str | None, list[Binding]]:
        """Those under None apply to every source."""
        found: dict[str | None, list[Binding]] = {None: []}
        for binding in self.context:
            for source in set(binding.sources) if binding.sources else {None}:
                found.setdefault(source, []).append(binding)
        return found

    def bindings_for(self, source: str) -> tuple[Binding, ...]:
        bindings = (*self._by_source[None], *self._by_source.get(source, ()))
        inputs = [self.primary, *self.aux, *self.dynamic_aux, *(binding.input for binding in bindings)]
        if twice := sorted(name for name, count in Counter(inputs).items() if count > 1):
            raise BadInput(
                f"On {source!r}, the spec {self.name!r} binds {listing(twice)} twice. Keep one stream for it."
            )
        if len({source, *self.dynamic_aux.values()}) <= len(self.dynamic_aux):
            raise BadInput(
                f"On {source!r}, the spec {self.name!r} accumulates a stream twice. Keep one input."
            )
        return bindings


def streams_of(bindings: Iterable[Binding]) -> set[str]:
    found: set[str] = set()
    for binding in bindings:
        found.update([binding.stream] if isinstance(binding, ContextBinding) else [TF, TF_STATIC])
    return found


def _check_binding(about: str, binding: Binding) -> None:
    if binding.sources is not None and (isinstance(binding.sources, str) or not binding.sources):
        raise BadInput(f"{about} has the sources {binding.sources!r}. List some, or leave them out for all.")
    _check_seconds(about, "max_age_s", binding.max_age_s)


def _check_seconds(about: str, name: str, seconds: float | None) -> None:
    if seconds is not None and not 0 <= seconds <= sys.float_info.max:
        raise BadInput(f"{about} has {name} {seconds!r}. Give seconds, from 0 up.")
