"""The base install is light, so what needs more says which extra brings it."""

from importlib.util import find_spec

from flake_orch.errors import FlakeOrchError

_CHECK = ("duckdb", "greenlet", "hypothesis", "numpy", "pyarrow", "pydantic", "pytz", "rich", "time_machine")


class MissingExtra(FlakeOrchError, ImportError):
    pass


def require_check() -> None:
    if missing := [name for name in _CHECK if not find_spec(name)]:
        raise MissingExtra(
            f"this needs the emulator, and {missing[0]} is not installed; add flake-orch's [check] extra"
        )
