"""Workflows as long-lived jobs on streams, each held until its context has arrived."""

from gap._optional import importing

with importing("context-gate"):
    from gap_context_gate.cache import ContextCache, ContextReader
    from gap_context_gate.factory import JobFactory
    from gap_context_gate.graph import Graph
    from gap_context_gate.job import Job
    from gap_context_gate.jobs_file import load_jobs
    from gap_context_gate.manager import JobManager
    from gap_context_gate.specs import ContextBinding, JobSpec, TransformBinding, Unit
    from gap_context_gate.status import JobResult, JobState, JobStatus, StateChange
    from gap_messages import SourceKind
    from gap_messages.message import Message, Unreadable
    from gap_messages.sources import Source, Wanted, open_source
    from gap_messages.sources.push import PushSource

__all__ = [
    "ContextBinding",
    "ContextCache",
    "ContextReader",
    "Graph",
    "Job",
    "JobFactory",
    "JobManager",
    "JobResult",
    "JobSpec",
    "JobState",
    "JobStatus",
    "Message",
    "PushSource",
    "Source",
    "SourceKind",
    "StateChange",
    "TransformBinding",
    "Unit",
    "Unreadable",
    "Wanted",
    "load_jobs",
    "open_source",
]
