"""A Snowflake account in this process, on DuckDB and a virtual clock."""

from flake_orch.extras import require_check

require_check()

from flake_orch.emulator.account import Emulator  # noqa: E402

__all__ = ["Emulator"]
