"""The values that parameters may take."""

from __future__ import annotations

from collections.abc import Mapping

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import DEFAULTS
from flake_orch.model import Value
from flake_orch.model.schedule import time_zone
from flake_orch.model.task import TASK_PARAMETERS
from flake_orch.sql.syntax.parameters import like
from flake_orch.sql.syntax.tasks import task_parameter


def parameter_value(key: str, given: Value) -> Value:
    if key in TASK_PARAMETERS:
        return task_parameter(key, given)
    if key not in DEFAULTS:
        raise errors.compilation(f"invalid parameter '{key}'", 1006, "22023")
    try:
        value = time_zone(str(given)) if key == "TIMEZONE" else like(DEFAULTS[key], given)
    except ValueError:
        value = None
    if value is None:
        raise errors.compilation(f"invalid value [{given}] for parameter '{key}'", 1008, "22023")
    return value


def checked_parameters(given: Mapping[str, Value]) -> dict[str, Value]:
    """Drivers also send hints of their own, which are no parameters of a session."""
    named = {key.upper(): value for key, value in given.items() if value is not None}
    return {key: parameter_value(key, value) for key, value in named.items() if key in DEFAULTS}
