"""A report as JUnit XML, for CI: one test case for each scenario."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from flake_orch.harness.verdict import Results
from flake_orch.sql.redaction import redact

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def junit_xml(report: Results) -> str:
    cases: list[tuple[str, str | None, list[str]]] = []
    for outcome in report.outcomes:
        faults = [f"{each.kind}: {each.message}" for each in outcome.differences]
        faults += [f"{each.kind}: {each.message}" for each in outcome.findings if not each.accepted]
        # Inconclusive is an error, not a skip: CI must not pass on what was never observed.
        cases.append(
            (
                outcome.scenario.name,
                "failure" if faults else "error" if outcome.unknown else None,
                faults or outcome.unknown,
            )
        )
    if report.unknown:
        cases.append(("all scenarios together", "error", report.unknown))
    if report.left_out:
        cases.append(("experiments", "skipped", report.left_out))
    kinds = [kind for _, kind, _ in cases]
    totals = {"tests": len(cases), "failures": kinds.count("failure"), "errors": kinds.count("error")}
    totals |= {"skipped": 1} if report.left_out else {}
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites, "testsuite", {"name": "flake-orch"} | {k: str(n) for k, n in totals.items()}
    )
    for name, kind, lines in cases:
        case = ElementTree.SubElement(suite, "testcase", classname=".".join(report.backends), name=name)
        if kind:
            lines = [*map(redact, lines)]
            ElementTree.SubElement(case, kind, message=lines[0]).text = "\n".join(lines)
    ElementTree.indent(suites)
    return (
        _NOT_XML.sub("\ufffd", ElementTree.tostring(suites, encoding="unicode", xml_declaration=True)) + "\n"
    )
