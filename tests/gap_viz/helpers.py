import http.client
import json
from pathlib import Path

import numpy as np

import gap
from tests.graphs import by, call, tools_of, workflow

EVALUATION = Path(__file__).parents[1] / "gap_eval/samples/results-v1.jsonl"
MARKUP = '<img src=x onerror=alert(1)></script><b>"[red]x[/red]\x1b[31m'


def traced(graph, folder="trace", /, **functions):
    return gap.execute(graph, tools=tools_of(**functions), trace_dir=folder)


def returning(value, folder="trace"):
    return traced(workflow({"a": call("t.a")}), folder, a=lambda: value)


def looping(visits, folder="trace", output=lambda visit: {}):
    def count(ctx):
        return {"go": "again" if ctx.visit + 1 < visits else "stop", "count": ctx.visit, **output(ctx.visit)}

    return traced(
        workflow({"a": call("t.a")}, "START a", {"a": by("go", again="a", stop="done")}), folder, a=count
    )


def camera(name, level):
    return {
        "name": name,
        "rgb": np.full((24, 32, 3), level, np.uint8),
        "depth": np.full((24, 32), level / 100),
    }


def get(server, path, host=None):
    """The path goes as it is written, with no tidying of `..`."""
    connection = http.client.HTTPConnection("127.0.0.1", server.server_address[1], timeout=20)
    try:
        connection.request("GET", path, headers={"Host": host} if host is not None else {})
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def asker(server):
    """Asks about the server's first run."""
    run = json.loads(get(server, "/api/home")[1])["runs"][0]["id"]

    def ask(question):
        status, text, _ = get(server, f"/api/{run}/{question}")
        assert status == 200, text
        return json.loads(text)

    ask.run = run
    return ask


def heading(page):
    return page.locator(".inspector h2")


def section(page, title):
    return page.locator("details.section", has=page.get_by_role("heading", name=title))


def node(page, label):
    return page.locator(".graph").get_by_role("button", name=label, exact=True)
