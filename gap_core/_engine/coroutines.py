"""Running an `async def` tool or script as if it were a plain one."""

import asyncio
import threading
from collections.abc import Awaitable
from typing import Any

from gap_core._engine.frames import Frame


def result_of(awaitable: Awaitable[Any], ctx: Frame) -> Any:
    """Each call gets its own event loop on another thread, as the caller's may already have one running."""
    done, outcome = threading.Event(), dict[str, Any]()

    async def main() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        with ctx.cancel_token.on_cancel(lambda: loop.call_soon_threadsafe(task.cancel)):
            outcome["value"] = await awaitable

    def run_loop() -> None:
        try:
            asyncio.run(main())
        except BaseException as fault:
            outcome["fault"] = fault

    ctx.run.start_thread(run_loop, done.set)
    ctx.run.wait_for(done)
    if "value" not in outcome:
        ctx.cancel_token.raise_if_set()
    if isinstance(outcome.get("fault"), asyncio.CancelledError):
        raise RuntimeError("The coroutine was cancelled from inside.") from outcome["fault"]
    if "fault" in outcome:
        raise outcome["fault"]
    return outcome["value"]
