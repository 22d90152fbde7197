"""Every error that gap raises.

A `PipelineError` is an ordinary failure. A `RunHalted` is not an `Exception`, so that neither
`on_error` nor a script's `except Exception` can swallow it.
"""

from collections.abc import Iterable

from gap_core.findings import Finding

__all__ = [
    "BadInput",
    "GraphValidationError",
    "GraspFailed",
    "GuardLimitExceeded",
    "NodeExecutionError",
    "NodeTimeout",
    "PerceptionFailed",
    "PipelineError",
    "PlanningFailed",
    "ReplayExhausted",
    "ReplayMismatch",
    "RunHalted",
    "StepLimitExceeded",
    "StreamUnavailable",
    "TaskCancelled",
    "Terminated",
    "ToolError",
    "ValidationFailed",
    "VerificationFailed",
    "WorkflowValidationError",
    "describe",
]


class PipelineError(Exception):
    """A workflow, or one of its steps, failed."""


class PerceptionFailed(PipelineError):
    """Something that had to be seen was not."""


class PlanningFailed(PipelineError):
    """No motion or grasp meets the request."""


class GraspFailed(PipelineError):
    """The gripper does not hold what it should."""


class ValidationFailed(PipelineError):
    """A script found that a value or the scene is not as it must be."""


class VerificationFailed(PipelineError):
    """A checkpoint did not pass."""


class NodeTimeout(PipelineError):
    """A node took longer than its `timeout_s`."""


class StreamUnavailable(PipelineError):
    """A stream has no value yet, or only a stale one."""


class StepLimitExceeded(PipelineError):
    """A scope took more super-steps than `node_visit_cap` allows."""


class ToolError(PipelineError):
    """A tool could not do what it was asked."""

    def __init__(self, tool: str, detail: str = "") -> None:
        super().__init__(tool, detail)
        self.tool = tool
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.tool}: {self.detail}" if self.detail else self.tool


class NodeExecutionError(PipelineError):
    """A node raised `cause`. The message holds no secret that the run knew of."""

    address = ""
    """The address of the visit that failed."""

    def __init__(self, node_id: str, cause: BaseException, detail: str | None = None) -> None:
        self.node_id = node_id
        self.cause = self.__cause__ = cause
        self.detail = describe(cause) if detail is None else detail
        super().__init__(node_id, cause, self.detail)

    @property
    def declared(self) -> bool:
        """Whether the node reported a failure of its task, rather than crashing."""
        if isinstance(self.cause, NodeExecutionError):
            return self.cause.declared
        return isinstance(self.cause, PerceptionFailed | PlanningFailed | GraspFailed | ValidationFailed)

    @property
    def class_names(self) -> list[str]:
        """Those of the error that began it: its class, and then the bases of that."""
        if isinstance(self.cause, NodeExecutionError):
            return self.cause.class_names
        return [each.__name__ for each in type(self.cause).__mro__]

    def __str__(self) -> str:
        return f"Node {self.node_id!r} failed: {self.detail}"

    def __repr__(self) -> str:
        return f"NodeExecutionError({self.node_id!r}, {self.detail!r})"


class BadInput(PipelineError):
    """A file, option or setting was refused before anything moved. The CLI exits with status 2."""


class WorkflowValidationError(BadInput):
    """A workflow cannot be read."""


class GraphValidationError(WorkflowValidationError):
    """A workflow has faults, which `issues` lists."""

    def __init__(self, issues: Iterable[Finding]) -> None:
        self.issues = list(issues)
        super().__init__(self.issues)

    def __str__(self) -> str:
        if len(self.issues) == 1:
            return str(self.issues[0])
        return f"The workflow has {len(self.issues)} faults:" + "".join(f"\n  {i}" for i in self.issues)


class RunHalted(BaseException):
    """The run, or this branch of it, must go no further."""


class TaskCancelled(RunHalted):
    """The node's cancel token was set."""


class GuardLimitExceeded(RunHalted):
    """The run made more calls than a limit allows."""


class ReplayExhausted(RunHalted):
    """The run made a call that the cassette does not hold."""


class ReplayMismatch(RunHalted):
    """The run's calls differ from those in the cassette."""


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM or SIGHUP during a run. It unwinds as Ctrl-C does."""


NODE_FAULTS = (Exception, SystemExit)
"""What counts as a node's own failure, as opposed to a halt of the run."""


def describe(error: BaseException) -> str:
    """The error's class and message, on the lines that the message takes."""
    message = str(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
