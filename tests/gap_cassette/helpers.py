from contextlib import closing
from pathlib import Path

import gap
from gap_core.api import load_plugins
from gap_core.tools import tool
from tests.graphs import call, workflow

SAMPLES = Path(__file__).with_name("samples")
SUFFIXES = [".mcap", ".mpk"]
ONE_NODE = workflow({"work": call("t.work")})


def external(**functions):
    """Mark each function as the external tool `ext.<its keyword>`."""
    return [tool(f"ext.{name}", external=True)(function) for name, function in functions.items()]


def run(work, tools=(), graph=ONE_NODE, **options):
    """Run a graph whose local tool `t.work` is `work(ctx)`."""
    streaming = any(node.get("streaming") for node in graph["nodes"].values())
    local = tool("t.work", streaming=streaming)(lambda ctx: work(ctx))
    return gap.execute(graph, tools=[local, *tools], **{"trace": False, **options})


def record(work, path="run.mcap", graph=ONE_NODE, **functions):
    result = run(work, external(**functions), graph, record=path)
    assert result.success, result.error
    return result


def replay(work, path="run.mcap", graph=ONE_NODE, **options):
    return run(work, (), graph, replay=path, **options)


def write(path, header, calls):
    with closing(load_plugins().transports[Path(path).suffix].writer(Path(path))) as writer:
        for each in calls:
            writer.write(each)
        writer.finish(header)


def echo(value=None):
    return value


def echoing(value):
    return lambda ctx: ctx.tool("ext.echo", value=value)


def files():
    return sorted(path.name for path in Path().iterdir())
