"""Hand a live graph to another scheduler: `plan` checks and changes nothing, and `carry_out` moves it."""

from flake_orch.migrate.cutover.moving import carry_out
from flake_orch.migrate.cutover.planning import plan
from flake_orch.migrate.cutover.remote import Remote, connect
from flake_orch.migrate.cutover.result import Cutover

__all__ = ["Cutover", "Remote", "carry_out", "connect", "plan"]
