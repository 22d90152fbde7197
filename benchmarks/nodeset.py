"""A call to a nodeset server, beside the same call through httpx and FastAPI on a reused connection.

This file is the nodeset too, and `python -m benchmarks.nodeset FD` is the HTTP server. Both sides use gap's codec.
"""

from __future__ import annotations

import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

import gap
from gap_codec import decode, encode, pack, unpack
from gap_core.tools import tool

_RANDOM = np.random.default_rng(0)
FRAME = {
    "rgb": _RANDOM.integers(0, 256, (480, 640, 3), np.uint8),
    "depth": _RANDOM.random((480, 640), np.float32),
}


@tool(name="bench.add")
def add(a: int, b: int) -> dict[str, int]:
    return {"total": a + b}


@tool(name="bench.frame")
def frame() -> dict[str, Any]:
    return FRAME


def rows() -> Iterable[Any]:
    from benchmarks.timing import Row, race, scaled

    def corners(image: dict[str, Any]) -> list[Any]:
        return [(array.shape, array.flat[0], array.flat[-1]) for array in image.values()]

    def tiny(call: Callable[..., Any]) -> Any:
        return call("bench.add", a=1, b=2)

    def one_frame(call: Callable[..., Any]) -> Any:
        return corners(call("bench.frame"))

    measured: list[Row] = []

    @tool(name="local.measure")
    def measure(ctx: gap.NodeContext) -> None:
        for workload, work, expected in (
            ("Nodeset call, tiny", tiny, {"total": 3}),
            ("Nodeset call that returns one frame", one_frame, corners(FRAME)),
        ):
            seconds = race({"gap": partial(work, ctx.tool), "HTTP": partial(work, http)}, expected, 2.0)
            measured.append(Row(workload, "µs", scaled(seconds, 1e6), "HTTP", 5))

    graph = {
        "version": 3,
        "nodes": {
            "measure": {"type": "tool", "tool": "local.measure"},
            "done": {"type": "end", "status": "success"},
        },
        "edges": [["START", "measure"], ["measure", "done"]],
    }
    with (
        _http() as http,
        gap.WorkflowExecutor(graph, tools=[measure], nodesets=[__file__], trace=False) as run,
    ):
        run.execute()
    return measured


@contextmanager
def _http() -> Iterator[Callable[..., Any]]:
    import httpx

    # asyncio switches Nagle's algorithm off only on a socket that names its protocol.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        command = [sys.executable, "-m", __name__, str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=Path(__file__).parents[1])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:

            def call(name: str, **arguments: Any) -> Any:
                response = client.post(f"/{name}", content=pack(arguments))
                content, ends = memoryview(response.content), map(int, response.headers["ends"].split())
                body, *buffers = (content[start:end] for start, end in pairwise([0, *ends]))
                return decode(body, buffers)

            yield call
    finally:
        server.kill()
        server.wait()


def _serve_http(descriptor: int) -> None:
    import uvicorn
    from fastapi import FastAPI, Request, Response

    app = FastAPI()
    tools: dict[str, Callable[..., Any]] = {"bench.add": add, "bench.frame": frame}

    async def call(name: str, request: Request) -> Response:
        body, buffers = encode(tools[name](**unpack(await request.body())))
        ends = accumulate(map(len, [body, *buffers]))
        return Response(b"".join([body, *buffers]), headers={"ends": " ".join(map(str, ends))})

    call.__annotations__.update({"request": Request, "return": Response})
    app.post("/{name}")(call)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve_http(int(sys.argv[1]))
