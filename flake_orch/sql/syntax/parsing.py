"""What sqlglot needs of the process while it works for us, and only then."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_NESTING = 200  # of parentheses
_FRAMES = 40 * MAX_NESTING  # sqlglot takes some 25 for each
_LOG = logging.getLogger("sqlglot")
_guard = threading.Lock()
_threads: list[int] = []  # those inside `parser_room`
_hosts_limit = 0


def _not_ours(record: logging.LogRecord) -> bool:
    return record.thread not in _threads


@contextmanager
def parser_room() -> Iterator[None]:
    """Room to recurse, and no warning about SQL that we report ourselves. The host gets its settings back."""
    global _hosts_limit
    with _guard:
        if not _threads:
            _hosts_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(max(_hosts_limit, _FRAMES))
            _LOG.addFilter(_not_ours)
        _threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _guard:
            _threads.remove(threading.get_ident())
            if not _threads:
                _LOG.removeFilter(_not_ours)
                sys.setrecursionlimit(_hosts_limit)
