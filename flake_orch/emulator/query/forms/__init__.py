"""SQL for the usual arguments of the library's commonest functions.

These functions cannot be SQL alone: time zones, nanoseconds, formats, lenient JSON and errors need Python.
Which of the two computes a value depends on its types and on the value itself, never on how many there are.
"""

from flake_orch.emulator.query.forms import scalars  # noqa: F401  (they register themselves)
from flake_orch.emulator.query.forms.casts import cast
from flake_orch.emulator.query.forms.documents import MISREAD, flatten
from flake_orch.emulator.query.forms.site import FORMS, Form, Site

__all__ = ["FORMS", "MISREAD", "Form", "Site", "cast", "flatten"]
