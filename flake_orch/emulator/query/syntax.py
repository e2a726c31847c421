"""Snowflake SQL as a sqlglot tree that stays close to what was written."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from sqlglot import exp
from sqlglot.dialects.snowflake import Snowflake
from sqlglot.errors import ErrorLevel, ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.datatypes.intervals import SIZES
from flake_orch.emulator.core.types import read_type
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.references.respelling import respellings
from flake_orch.sql.references.tree import is_key
from flake_orch.sql.references.tree import name_parts as name_parts
from flake_orch.sql.syntax.parsing import MAX_NESTING, parser_room
from flake_orch.sql.syntax.tokens import MAX_TOKENS, Cursor, tokenize
from flake_orch.sql.syntax.variables import apply_edits

_DIALECT = Snowflake()
# sqlglot recasts the calls that it knows, and may drop arguments. These few it must know, to parse them.
_RECAST = frozenset(Snowflake.parser_class.FUNCTIONS) - {"TABLE", "NTH_VALUE"}
_OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE}
_CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE}
_AFTER_SELECT_LIST = {
    TokenType[name]
    for name in "FROM WHERE GROUP_BY HAVING QUALIFY ORDER_BY LIMIT UNION EXCEPT INTERSECT SEMICOLON".split()  # noqa: SIM905
}
_DOUBTFUL = {
    *((place, TokenType.VALUES) for place in (TokenType.FROM, TokenType.JOIN, TokenType.COMMA)),
    *((word, TokenType.L_PAREN) for word in (TokenType.FETCH, TokenType.DISTINCT, TokenType.MATCH_RECOGNIZE)),
}
_UNRESERVED = {TokenType.INTERVAL, TokenType.LIMIT, TokenType.LOCK, TokenType.OFFSET, TokenType.OUTER}
_AFTER_KEYWORD = {TokenType.NUMBER, TokenType.STRING, TokenType.JOIN, TokenType.FARROW}
_TYPES_OF_OURS = {TokenType.INTERVAL, TokenType.ARRAY, TokenType.OBJECT, TokenType.MAP}
_SORTED_WITHIN_GROUP = ("ARRAY_AGG", "ARRAYAGG", "LISTAGG")
AGGREGATES: set[str] = set()  # the names of aggregate and window functions
_TEXT = "text"  # in a select item's meta


def parse(text: str) -> exp.Expr:
    """One statement or expression. Unquoted names are in upper case, and calls are anonymous."""
    if len(text) > MAX_TOKENS:
        tokenize(text)  # it refuses too many, far sooner than sqlglot would have read them
    try:
        tokens = [each for each in _DIALECT.tokenize(text) if each.token_type != TokenType.HINT]
        if _may_be_misread(tokens) and (edits := respellings(Cursor(text))):
            return parse(apply_edits(text, edits))
        _annotate(tokens := _with_types(tokens, text), text)
        with parser_room():
            tree, *others = _DIALECT.parser().parse(tokens, text)
    except TokenError as error:
        raise errors.compilation(f"syntax error: {error}") from None
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise errors.unexpected(error.__cause__) from None
        found = error.errors[0] if error.errors else {}
        line, word = found.get("line") or 1, found.get("highlight") or ""
        position = max((found.get("col") or 0) - len(word), 0)
        failure = errors.compilation(f"syntax error line {line} at position {position} unexpected '{word}'.")
        failure.offset = sum(len(each) + 1 for each in text.split("\n")[: line - 1])
        raise failure from None
    if tree is None or any(others):
        raise errors.compilation("syntax error: expected exactly one statement.")
    if isinstance(tree, exp.Command):
        raise Unsupported(f"this form of {tree.name.upper()}")
    for node in list(tree.dfs()):
        if type(node) is exp.Anonymous and node.name.upper() in AGGREGATES:
            call = node.replace(exp.AnonymousAggFunc(**node.args))
            call.meta.update(node.meta)
            tree = call if node is tree else tree
        elif type(node) is exp.Identifier:
            if not node.args.get("quoted") and not is_key(node):
                node.args["this"] = node.name.upper()
        elif type(node) is exp.Select and not all(
            isinstance(e, exp.Alias | exp.Column) for e in node.expressions
        ):
            _keep_texts(node, tokens, text)
    return tree


def parse_stored(query: str) -> exp.Expr:
    """A view's, which every replay and every reader would parse again. A copy takes a quarter of the time."""
    return _parsed_once(query).copy()


_parsed_once = lru_cache(maxsize=512)(parse)


def _may_be_misread(tokens: list[Token]) -> bool:
    """It spares most statements a second tokenizer."""
    kinds = [*(each.token_type for each in tokens), TokenType.SEMICOLON]
    return any(
        pair in _DOUBTFUL or (pair[0] in _UNRESERVED and pair[1] not in _AFTER_KEYWORD)
        for pair in pairwise(kinds)
    )


def _with_types(tokens: list[Token], text: str) -> list[Token]:
    """Interval and structured types are for `read_type`, and pass through sqlglot as `CHAR('their text')`."""
    for index in reversed([n for n, each in enumerate(tokens) if each.token_type in _TYPES_OF_OURS]):
        first, following = tokens[index], [each.text.upper() for each in tokens[index + 1 : index + 4]]
        literal = (
            first.token_type == TokenType.INTERVAL
            and tokens[index + 1 :]
            and tokens[index + 1].token_type == TokenType.STRING
        )
        if literal:  # but not the constant `INTERVAL '2 days'`, nor the bound of a window
            if len(following) < 2 or following[1] not in SIZES or {"PRECEDING", "FOLLOWING"} & {*following}:
                continue
        elif (
            not index
            or tokens[index - 1].token_type not in (TokenType.DCOLON, TokenType.ALIAS)
            or not following
            or following[0] not in (SIZES if first.token_type == TokenType.INTERVAL else ("(",))
        ):
            continue
        start = tokens[index + 1].end + 1 if literal else first.end + 1
        cursor = Cursor(f"{first.text} {text[start:]}")
        try:
            read_type(cursor)
        except SqlError as error:
            if literal or isinstance(error, Unsupported):
                raise
            continue  # it is an alias with the names of its columns
        written = cursor.since(0)
        end = start + len(written) - len(first.text) - 2
        parts = [
            (TokenType.CHAR, "CHAR"),
            (TokenType.L_PAREN, "("),
            (TokenType.STRING, written),
            (TokenType.R_PAREN, ")"),
        ]
        parts[:0] = [(TokenType.STRING, tokens[index + 1].text), (TokenType.DCOLON, "::")] if literal else []
        new = [Token(kind, word, first.line, first.col, first.start, end) for kind, word in parts]
        tokens[index:] = new + [each for each in tokens[index:] if each.start > end]
    return tokens


def _annotate(tokens: list[Token], text: str) -> None:
    """sqlglot takes directions from comments: drop the user's, and give ours."""
    callers = []
    for index, token in enumerate(tokens):
        token.comments = []
        if token.token_type == TokenType.L_PAREN:
            callers.append(tokens[index - 1].text.upper())
            if len(callers) > MAX_NESTING:
                raise Unsupported(f"parentheses nested past the limit of {MAX_NESTING} levels", token.start)
        elif token.token_type == TokenType.R_PAREN and callers and callers.pop() in _RECAST:
            token.comments = [exp.SQLGLOT_ANONYMOUS]
        elif token.token_type == TokenType.STRING and "\\" in (written := text[token.start : token.end + 1]):
            token.text = Cursor(written).string()  # sqlglot keeps the backslashes that Snowflake drops
        elif token.token_type == TokenType.ORDER_BY and callers and callers[-1] in _SORTED_WITHIN_GROUP:
            raise errors.compilation(f"syntax error line {token.line} unexpected 'ORDER'.")
        elif (
            token.token_type == TokenType.USING and index > 1 and tokens[index - 2].text.upper() == "RESAMPLE"
        ):
            raise Unsupported("RESAMPLE")
        elif (
            token.token_type == TokenType.ALIAS
            and index > 1
            and tokens[index - 2].token_type == TokenType.WINDOW
            and text[token.end + 1 :].lstrip().startswith("(")
        ):
            raise Unsupported("named windows")
        elif token.token_type == TokenType.SELECT:
            token.comments = [str(index)]


def _keep_texts(select: exp.Select, tokens: list[Token], text: str) -> None:
    for position in filter(str.isdigit, select.pop_comments()):  # of its SELECT among the tokens
        spans = list(_select_list(tokens, int(position) + 1))
        if len(spans) == len(select.expressions):
            for node, (start, end) in zip(select.expressions, spans, strict=True):
                node.meta[_TEXT] = text[start : end + 1]


def _select_list(tokens: list[Token], first: int) -> Iterator[tuple[int, int]]:
    kinds = [token.token_type for token in tokens[first : first + 2]]
    first += kinds.count(TokenType.DISTINCT) + kinds.count(TokenType.ALL) + 2 * kinds.count(TokenType.TOP)
    depth = 0
    for index in range(first, len(tokens) + 1):
        kind = tokens[index].token_type if index < len(tokens) else TokenType.SEMICOLON
        depth += (kind in _OPENING) - (kind in _CLOSING)
        ends = depth < 0 or (
            kind in _AFTER_SELECT_LIST and tokens[index - 1].token_type != TokenType.DISTINCT
        )
        if depth <= 0 and (ends or kind == TokenType.COMMA):
            if first < index:
                yield tokens[first].start, tokens[index - 1].end
            if ends:
                return
            first = index + 1


def column_name(node: exp.Expr) -> str:
    """What a result column is called: without an alias, its own text in upper case."""
    inner = node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(inner, exp.Alias):
        return inner.alias
    if isinstance(inner, exp.Column):
        return f"${inner.this.name}" if isinstance(inner.this, exp.Parameter) else inner.name
    return str(node.meta.get(_TEXT) or node.sql("snowflake", comments=False)).upper()


def qualifier(node: exp.Expr) -> tuple[str, ...]:
    """What stands before a column's name, or before `*`."""
    return tuple(name for key in ("catalog", "db", "table") if (name := node.text(key)))


def call_name(node: exp.Expr) -> tuple[str, ...]:
    """The parts of the name in a call, such as `db.schema.f(1)`."""
    if isinstance(node, exp.Dot):
        return call_name(node.this) + call_name(node.expression)
    if isinstance(node, exp.Column):
        return tuple(part.name for part in node.parts)
    return (
        node.name
        if isinstance(node.this, exp.Identifier) or type(node) is exp.Identifier
        else node.name.upper(),
    )


def only(node: exp.Expr, *understood: str) -> None:
    """Refuse a node that says more than we read from it."""
    for key, value in node.args.items():
        if value and key not in understood:
            raise Unsupported(f"{key.strip('_').replace('_', ' ').upper()} in {describe(node)}")


def describe(node: exp.Expr) -> str:
    text = node.sql("snowflake", comments=False, unsupported_level=ErrorLevel.IGNORE)
    return f"`{text if len(text) < 70 else text[:67] + '...'}`"
