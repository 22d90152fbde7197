"""gap's nodes in the ROS graph. They have a context of their own, so the user's rclpy and signals are left alone."""

from __future__ import annotations

import atexit
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from gap_core.errors import describe
from gap_ros2 import RosFault
from gap_ros2.waiting import POLL_S

logger = logging.getLogger("gap")
_T = TypeVar("_T")

_BUSY_S = 10.0
_starting = threading.Lock()
_numbers = itertools.count()
_open_nodes: set[RosNode] = set()


def require_rclpy() -> None:
    try:
        import rclpy.node  # noqa: F401
    except ImportError as fault:
        if fault.name in ("rclpy", "rclpy.node"):
            raise RosFault(
                "There is no rclpy. Source your ROS 2, as in `. /opt/ros/jazzy/setup.bash`."
            ) from None
        version = "{}.{}".format(*sys.version_info)
        raise RosFault(
            f"rclpy does not load ({str(fault).splitlines()[0]}). Source your ROS 2, and install gap "
            f"with the Python that it was built for. This is Python {version}."
        ) from None


@cache
def _context() -> tuple[Any, int, float]:
    """This process's context, with who made it and when."""
    require_rclpy()
    from rclpy.context import Context

    context = Context()
    try:
        context.init(args=[], initialize_logging=False)
    except RuntimeError as fault:
        raise RosFault(
            f"ROS 2 did not start ({fault}). Check ROS_DOMAIN_ID and RMW_IMPLEMENTATION."
        ) from None
    atexit.register(_shut_down, context, os.getpid())
    return context, os.getpid(), time.monotonic()


def _shut_down(context: Any, pid: int) -> None:
    """A thread that is still inside rclpy when the interpreter ends aborts the process."""
    if pid == os.getpid():
        for node in list(_open_nodes):
            node.close()
        context.try_shutdown()


class RosNode:
    """A node with no executor, so none of its callbacks run."""

    def __init__(self) -> None:
        with _starting:
            context, pid, self.joined_at = _context()
        if pid != os.getpid():
            raise RosFault("A forked process cannot use its parent's ROS. Start it with `spawn`.")
        from rclpy.node import Node

        name = f"gap_{pid}_{next(_numbers)}"
        with rclpy_faults():
            self.node = Node(name, context=context, enable_rosout=False, start_parameter_services=False)
        self.before_closing: list[Callable[[], object]] = []
        self._turn = threading.Lock()
        self.closed = False
        self._start()
        _open_nodes.add(self)

    def call(self, task: Callable[[], _T]) -> _T:
        """Run `task` alone. Make entities and send goals so: rclpy's tables of them have no locks."""
        with self._turn, rclpy_faults():
            self._check_open()
            return task()

    def _check_open(self) -> None:
        if self.closed:
            raise RosFault("The connection to ROS is closed.")

    def close(self) -> None:
        with _starting:
            if self not in _open_nodes:
                return
            _open_nodes.remove(self)
        for finish in self.before_closing:
            finish()
        self.closed = True
        if self._stop():
            self.node.destroy_node()

    def _start(self) -> None:
        pass

    def _stop(self) -> bool:
        """Whether nothing is using the node any more."""
        with self._turn:
            return True


class SpinningNode(RosNode):
    """A node with a thread that runs its callbacks."""

    def call(self, task: Callable[[], _T]) -> _T:
        outcome: Future[_T] = Future()

        def run() -> None:
            try:
                with rclpy_faults():
                    outcome.set_result(task())
            except RosFault as fault:
                outcome.set_exception(fault)

        self._check_open()
        self.soon(run)
        while not wait([outcome], POLL_S).done:
            self._check_open()
        return outcome.result()

    def soon(self, task: Callable[[], object]) -> None:
        """As `call`, without waiting. Tasks may run in any order."""
        if not self.closed:
            self._executor.create_task(task)

    def _start(self) -> None:
        from rclpy.executors import SingleThreadedExecutor

        self._executor = SingleThreadedExecutor(context=self.node.context)
        self._executor.add_node(self.node)
        threading.Thread(target=self._spin, name="gap-ros2", daemon=True).start()

    def _stop(self) -> bool:
        self._executor.create_task(tuple)  # `wake` alone does not make `spin_once` return.
        if idle := self._turn.acquire(timeout=_BUSY_S):
            self._executor.shutdown(0)
            self._turn.release()
        return idle

    def _spin(self) -> None:
        with self._turn:
            while not self.closed:
                try:
                    self._executor.spin_once()
                except Exception as fault:
                    # The other callbacks, such as a goal's cancellation, must still run.
                    if not self.closed:
                        logger.warning("A ROS callback failed: %s", describe(fault))
                        time.sleep(POLL_S)


@contextmanager
def rclpy_faults() -> Iterator[None]:
    try:
        yield
    except RosFault:
        raise
    except Exception as fault:
        raise RosFault(f"rclpy failed: {describe(fault)}") from fault
