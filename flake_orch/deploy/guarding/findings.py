"""What `guard` says of each statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from flake_orch.deploy.steps import Risk
from flake_orch.errors import Source
from flake_orch.model import Name
from flake_orch.sql.redaction import redact


class Label(NamedTuple):
    risk: Risk
    reason: str
    hazard: bool = False  # it harms a pipeline, though no stream's offset is lost


HARMLESS = Label(Risk.SAFE, "it harms no stream, pipe or task")


def streams_named(names: Iterable[Name]) -> str:
    listed = sorted(map(str, names))
    return f"stream{'s' * (len(listed) > 1)} {', '.join(listed)}"


@dataclass
class Finding:
    source: Source | None
    sql: str
    label: Label

    def worsen(self, label: Label) -> None:
        """Take this label, unless the one that it has is as bad."""
        self.label = max(
            self.label,
            label,
            key=lambda each: (each.risk is Risk.UNRECOVERABLE, each.hazard, each.risk is Risk.UNKNOWN),
        )


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]  # one for each statement, those inside blocks and procedures included

    @property
    def verdict(self) -> str:
        labels = [each.label for each in self.findings]
        if any(each.risk is Risk.UNRECOVERABLE for each in labels):
            return "refused"
        if any(each.hazard for each in labels):
            return "hazardous"
        return "inconclusive" if any(each.risk is Risk.UNKNOWN for each in labels) else "passed"

    def to_json(self) -> dict[str, Any]:
        statements = [
            dict(zip(Source._fields, each.source or (None, None), strict=True))
            | each.label._asdict()
            | {"sql": redact(each.sql)}
            for each in self.findings
        ]
        return {"verdict": self.verdict, "statements": statements}

    def describe(self) -> Iterator[str]:
        for each in self.findings:
            yield f"{each.label.risk:<13} {each.source}: {each.label.reason}"
            if sql := " ".join(redact(each.sql).split()):
                yield f"    {sql[:200]}{'...' * (len(sql) > 200)}"
        yield f"verdict: {self.verdict}"
