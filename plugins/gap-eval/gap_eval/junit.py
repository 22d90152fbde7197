"""An evaluation as JUnit XML, with a test case for each episode."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from gap_core.cli.output import printable
from gap_eval.results import Evaluation


def junit_xml(evaluation: Evaluation) -> bytes:
    """The failures of a workflow that it is compared against are left out, as CI would count them."""
    graph, outcomes = _legal(evaluation.graph), evaluation.outcomes
    totals = {
        "tests": str(len(outcomes)),
        "failures": str(len(outcomes) - evaluation.successes),
        "errors": "0",
        "time": f"{sum(outcome.duration_s for outcome in outcomes):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=graph, skipped="0")
    for outcome in outcomes:
        case = ElementTree.SubElement(
            suite, "testcase", classname=graph, name=_legal(outcome.case), time=f"{outcome.duration_s:.3f}"
        )
        if failure := outcome.failure:
            message = f"{failure.node}: {failure.message}" if failure.node else failure.message
            element = ElementTree.SubElement(
                case, "failure", type=_legal(failure.error), message=_legal(message)
            )
            element.text = _legal(f"{outcome.command}\nTrace: {evaluation.folder}/{outcome.trace}")
    ElementTree.indent(root)
    xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return xml + b"\n"


def _legal(text: object) -> str:
    """XML has no way to write control characters, or these two."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))
