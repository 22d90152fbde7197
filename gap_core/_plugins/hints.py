"""Which of gap's own plugins gives each name, so that a run that needs an absent one can say so."""

Need = tuple[str, str]

GIVEN_BY: dict[str, tuple[Need, ...]] = {
    "authoring": (("command", "new"), ("command", "tools"), ("command", "schema"), ("command", "completion")),
    "progress": (("option", "progress"),),
    "subgraph": (("type", "subgraph"), ("option", "subgraph_exit_hook")),
    "control": (
        *(("type", kind) for kind in ("race", "ask", "workflow")),
        *(
            ("field", f"{kind}.{key}")
            for kind in ("tool", "script", "subgraph")
            for key in ("timeout_s", "retry", "monitors")
        ),
        ("option", "ask"),
    ),
    "streaming": (
        ("field", "tool.streaming"),
        ("field", "script.streaming"),
        ("input", "observation_stream"),
        ("option", "observation_hz"),
    ),
    "send": (("field", "router.sends"),),
    "guard": (
        ("option", "max_calls"),
        ("variable", "GAP_MAX_PERCEPTION_CALLS"),
        ("variable", "GAP_MAX_PLANNING_CALLS"),
        ("variable", "GAP_MAX_SIM_STEPS"),
    ),
    "checkpoints": (("option", "checkpoints"),),
    "cassette": (
        ("option", "record"),
        ("option", "replay"),
        ("option", "match"),
        ("option", "keep_failed"),
        ("command", "cassette"),
    ),
    "nodeset": (("option", "nodesets"), ("option", "nodeset"), ("command", "nodeset")),
    "context-gate": (("command", "jobs"),),
    "ros2": (("tool", "ros2"),),
    "trace": (("option", "trace"), ("option", "trace_dir"), ("command", "viz"), ("command", "trace-diff")),
    "debug": (
        ("command", "explain"),
        ("command", "resume"),
        ("option", "resume"),
        ("option", "resume_from"),
        ("option", "breakpoints"),
        ("option", "step"),
        ("option", "on_break"),
    ),
    "policy": (("service", "policy_executor"), ("tool", "policy")),
    "robot-connector": (
        ("tool", "robot"),
        ("tool", "sim"),
        ("connector", "tabletop"),
        ("connector", "ur5e"),
        ("connector", "franka"),
        ("option", "seed"),
        ("option", "video"),
        ("command", "demo"),
        ("example", "pack-bin"),
    ),
    "libero": (("connector", "libero"), ("example", "libero")),
    "skills": (("option", "skills"), ("command", "skills")),
    "eval": (("command", "eval"),),
    "export": (("command", "export"),),
    "manipulation": (("tool", "manipulation"),),
    "catalogue": (
        ("tool", "catalogue"),
        ("option", "catalogue"),
        ("command", "teach"),
        ("command", "catalogue"),
    ),
    "geometry": (("tool", "geometry"),),
    "vision": (("tool", "vision"),),
}

PLUGIN_FOR: dict[Need, str] = {need: plugin for plugin, needs in GIVEN_BY.items() for need in needs}


def how_to_install(plugin: str) -> str:
    folder = "nodesets" if plugin in ("geometry", "vision") else "plugins"
    return (
        f"It comes with gap-{plugin}, which is not installed. That is {folder}/gap-{plugin} in gap's source, "
        "where docs/installing.md says how to install it."
    )
