"""Watching a run from a test."""

from gap_core import hookimpl
from gap_core.events import TraceSink


class Listener:
    """A plugin that keeps a run's events."""

    def __init__(self):
        self.events = []

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @hookimpl
    def gap_trace_sinks(self):
        return [TraceSink("listener", lambda setup: lambda run: self)]

    def handle(self, event):
        self.events.append(event)

    def close(self, result):
        pass
