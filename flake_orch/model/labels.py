"""A DAG's groups, tags, owners and docs. A task has no such properties, so they end its COMMENT."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_OPENING = "airflow: "


def labelled(comment: str | None, labels: Mapping[str, Any]) -> str | None:
    """With these labels in place of any that it had. Empty ones are left out."""
    kept = {key: value for key, value in labels.items() if value}
    line = kept and _OPENING + json.dumps(kept, ensure_ascii=False)
    return "\n".join(filter(None, [split_labels(comment)[0], line or None])) or None


def split_labels(comment: str | None) -> tuple[str | None, dict[str, Any]]:
    text, _, last = (comment or "").rpartition("\n")
    with suppress(ValueError):
        if last.startswith(_OPENING + "{"):
            labels = json.loads(last.removeprefix(_OPENING))
            if all(_well_formed(*each) for each in labels.items()):
                return text or None, labels
    return comment, {}


def _well_formed(key: str, value: object) -> bool:
    if key in ("tags", "groups"):
        return isinstance(value, list) and all(isinstance(each, str) for each in value)
    return isinstance(value, str)
