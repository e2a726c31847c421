"""One session's transactions, as statements that mean the same where autocommit is on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flake_orch.sql.syntax.header import DML_VERBS, Header
from flake_orch.sql.syntax.tokens import Cursor, tokenize
from flake_orch.usercode.marks import NotConvertible

BEGIN, COMMIT, ROLLBACK = "BEGIN TRANSACTION", "COMMIT", "ROLLBACK"
_WRITES = DML_VERBS | {"COPY", "CALL", "BLOCK", "EXECUTE"}
_COMMITS = (COMMIT, "CREATE", "ALTER", "DROP", "UNDROP", "COMMENT", "GRANT", "REVOKE")
Statement = tuple[Header, str]


class Transactions:
    """With autocommit off, a write opens a transaction, and DDL commits it."""

    def __init__(self, autocommit: bool) -> None:
        self.autocommit, self.open = autocommit, False
        self.implied = False  # whether a write has opened one

    def explicit(self, found: Sequence[Statement], then_commits: bool) -> Iterator[Statement | str]:
        """The statements that do work, and between them BEGIN, COMMIT and ROLLBACK."""
        for index, (header, text) in enumerate(found):
            if (switch := _autocommit(text)) is not None:
                yield from self.end(COMMIT)
                self.autocommit = switch
            elif header.verb in (COMMIT, ROLLBACK):
                yield from self.end(header.verb)
            elif header.verb in ("BEGIN", "START"):
                yield from self.begin()
            else:
                following = [each for each, _ in found[index + 1 : index + 2]]
                alone = all(map(_commits, following)) if following else then_commits
                added = []
                if _commits(header):
                    added = self.end(COMMIT)
                elif header.verb in _WRITES and not (self.autocommit or self.open or alone):
                    self.implied = True
                    added = self.begin()
                require_in_sequence(*[text] * len(added))
                yield from added
                yield header, text

    def begin(self) -> list[str]:
        was, self.open = self.open, True
        return [] if was else [BEGIN]

    def end(self, how: str) -> list[str]:
        was, self.open = self.open, False
        return [how] if was else []


def require_in_sequence(*statements: str) -> None:
    """Raise if one of them would notice a statement of ours before it."""
    if any(token.key == "LAST_QUERY_ID" for text in statements for token in tokenize(text)):
        raise NotConvertible("it uses LAST_QUERY_ID, which a statement that the task adds would change")


def _autocommit(statement: str) -> bool | None:
    """What it sets AUTOCOMMIT to, if that is all that it does."""
    cursor = Cursor(statement)
    sets = cursor.accept("ALTER", "SESSION", "SET", "AUTOCOMMIT", "=")
    return cursor.peek().key == "TRUE" if sets and cursor.peek(1).key == "" else None


def _commits(header: Header) -> bool:
    return header.verb in _COMMITS and header.kind != "SESSION"
