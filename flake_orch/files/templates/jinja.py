"""Jinja, in a sandbox and within limits."""

from __future__ import annotations

import inspect
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.loaders import split_template_path
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import MAX_FILE_BYTES, MAX_LINES, read_text
from flake_orch.files.templates.tags import MACROS, Tag
from flake_orch.sql.redaction import hide, hide_derived

MAX_STEPS = 200_000
MAX_SECONDS = 5  # of processor time, for one step can search a long text
# Jinja changes line ends and reads braces, so users' text goes through it disguised.
_HIDE = str.maketrans("{\r", "\ufdd0\ufdd1")
_SHOW = str.maketrans("\ufdd0\ufdd1", "{\r")
_LINE = re.compile("\ufdd2([0-9]+)\ufdd3")
_INDENT = re.compile(r"^[ \t]*+(?=\S)", re.MULTILINE)
_ASSIGNED = re.compile(
    r"\{%[-+]?\s*(?:for\s(.*?)\sin\s|(?:set|with)\s([^=]*)|(?:macro|import|from)\s(.*))", re.S
)
_STATEMENT = re.compile(
    r"\{%[-+]?\s*(?:end)?(?:if|elif|else|for|set|with|macro|call|raw|include|import|from)\b"
)
_WORD = re.compile(r"[^\W\d]\w*")
# Filters and methods whose result can be far larger than what they are given.
_GROWING = ("indent", "replace", "join", "expandtabs", "wordwrap", "tojson", "translate", "urlize")
_PADDING = ("center", "ljust", "rjust", "zfill", "batch", "slice", "round", "to_bytes")
_FIELD = re.compile(r"%(?:\([^)]*\))?[-+# 0-9.*]*|\{[^{}\s\"']*")
_SLACK = 10  # an estimate, or all that is built on the way, may be this far above the limit
_ITEM = 16  # characters that an item of a collection counts for, besides its own


def _size(value: Any) -> float:
    if isinstance(value, dict):
        return len(value) + max(map(_size, value.values()), default=0)
    if isinstance(value, int | float):
        return abs(value)
    return len(value) if isinstance(value, str | bytes | list | tuple | range) else 1


class _Generator(CodeGenerator):
    """Has every turn of a loop counted, and every joined or sliced string and literal collection measured."""

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        step = nodes.Call(nodes.EnvironmentAttribute("bounded"), [nodes.Const(True)], [], None, None)
        node.test = nodes.And(step, node.test) if node.test else step
        node.test.set_lineno(node.lineno).set_environment(self.environment)
        super().visit_For(node, frame)

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> None:
        builds = isinstance(node, nodes.Concat | nodes.List | nodes.Dict | nodes.Tuple)
        builds = builds or (isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice))
        if not builds or getattr(node, "ctx", "load") != "load":
            super().visit(node, *args, **kwargs)
            return
        self.write("environment.bounded(")
        super().visit(node, *args, **kwargs)
        self.write(")")


class Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, folders: Sequence[Path] = ()) -> None:
        self.steps = self.built = 0
        self.deadline = time.thread_time() + MAX_SECONDS
        self.unnamed: list[str] = []
        unnamed = self.unnamed

        class StandIn(jinja2.ChainableUndefined):
            """Prints as its own name, so that the statement around it can still be listed."""

            def __str__(self) -> str:
                unnamed.extend([str(self._undefined_name)] if self._undefined_name else [])
                return str(self._undefined_name or "")

            def __iter__(self) -> Iterator[Any]:
                return iter(str(self)[:0])

            def __bool__(self) -> bool:
                return bool(str(self)[:0])

            def __eq__(self, other: object) -> bool:
                return bool(self)

            __hash__ = jinja2.Undefined.__hash__

        def included(name: str) -> str | None:
            paths = (folder.joinpath(*split_template_path(name)) for folder in folders)
            return next((read_text(path) for path in paths if path.is_file()), None)

        loader = jinja2.FunctionLoader(included)
        super().__init__(undefined=StandIn, keep_trailing_newline=True, loader=loader, optimized=False)
        self.from_environment: dict[str, str] = {}

        def env_var(name: str, default: object = None) -> object:
            if name not in os.environ:
                return StandIn(name=name) if default is None else default
            hide(os.environ[name])
            return self.from_environment.setdefault(name, os.environ[name])

        self.globals["env_var"] = env_var
        del self.globals["lipsum"]
        self.filters = {name: self._metered(each) for name, each in self.filters.items()}

    def _metered(self, function: Callable[..., Any]) -> Callable[..., Any]:
        skipped = hasattr(function, "jinja_pass_arg")  # Jinja passes it the context or the like first

        @wraps(function)
        def metered(*args: Any, **kwargs: Any) -> Any:
            subject, *others = args[skipped:]
            self.afford(function.__name__.rpartition("_")[2], subject, [*others, *kwargs.values()])
            return self.traced(subject, self.bounded(function(*args, **kwargs)))

        return metered

    def traced(self, subject: Any, result: Any) -> Any:
        for value in self.from_environment.values() if isinstance(subject, str) else ():
            hide_derived(value, subject, result)
        return result

    def afford(self, operation: str, subject: Any, arguments: Sequence[Any]) -> None:
        """Refuse, before the memory is taken, what would be far too large."""
        if operation in _GROWING:
            self.require(_size(subject) * max(map(_size, arguments), default=1) / _SLACK)
        elif operation in _PADDING:
            self.require(sum(each for each in arguments if isinstance(each, int)))
        elif operation.startswith("format"):
            widths = " ".join(_FIELD.findall(str(subject)))
            self.require(sum(map(float, re.findall("[0-9]+", widths))))
            values = [*arguments, *(v for each in arguments if isinstance(each, dict) for v in each.values())]
            indirect = "*" in widths or re.search(
                r"\{[^{}]*:[^{}]*\{", str(subject)
            )  # an argument gives the width
            sizes = (
                _size(float(v) if str(v).isdecimal() else v) if indirect else len(str(v)) for v in values
            )
            self.require(len(widths.split()) * max(sizes, default=0) / _SLACK)

    def expand(self, template: str, variables: Mapping[str, object]) -> str:
        """An error's source has a line but no file."""
        output, size, lines, macros = [], 0, 0, str(variables.get(MACROS, ""))
        try:
            for chunk in self.from_string(macros + template).generate(variables):
                output.append(chunk)
                self.require(size := size + len(chunk))
                if (lines := lines + chunk.count("\n")) > MAX_LINES:
                    raise jinja2.TemplateRuntimeError(f"it expands past the limit of {MAX_LINES:,} lines")
        except Exception as error:  # a template can raise whatever its expressions can
            line = getattr(error, "lineno", None) or _failed_line(error) or 1
            line = max(line - macros.count("\n"), 1)
            raise FlakeOrchError(
                f"this Jinja template cannot be filled in: {_cause(error)}", Source("", line)
            ) from None
        return "".join(output)

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        raise jinja2.TemplateRuntimeError(f"the attribute {attribute} is unsafe")

    def bounded(self, value: Any) -> Any:
        """Measured as it would print, so a list that holds another many times counts it as often."""
        size, parts = 0, [value]
        while parts:
            part = parts.pop()
            if isinstance(part, list | tuple | dict):
                size += _ITEM * len(part)
                parts += [*part, *part.values()] if isinstance(part, dict) else part
            elif isinstance(part, str | bytes):
                size += len(part)
            self.require(size)
        self.built += size
        self.require(self.built / _SLACK)
        return value

    def concat(self, chunks: Iterable[str]) -> str:
        """The output of a macro or a block."""
        pieces, size = [], 0
        for chunk in chunks:
            pieces.append(chunk)
            self.require(size := size + len(chunk))
        return "".join(pieces)

    def require(self, size: float) -> None:
        if size > MAX_FILE_BYTES:
            raise jinja2.TemplateRuntimeError(f"it expands past the limit of {MAX_FILE_BYTES:,} characters")

    def step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise jinja2.TemplateRuntimeError(f"it takes more than the limit of {MAX_STEPS:,} steps")
        if time.thread_time() > self.deadline:
            raise jinja2.TemplateRuntimeError(f"it takes more than the limit of {MAX_SECONDS} seconds")

    def get_template(self, *args: Any, **kwargs: Any) -> jinja2.Template:
        self.step()
        return super().get_template(*args, **kwargs)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        __self.step()
        method = inspect.unwrap(__obj) if inspect.isfunction(__obj) else __obj  # the sandbox wraps str.format
        if isinstance(subject := getattr(method, "__self__", None), str | bytes | int):
            __self.afford(__obj.__name__, subject, [*args, *kwargs.values()])
        return __self.traced(subject, __self.bounded(super().call(__context, __obj, *args, **kwargs)))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            self.require(1000 * left.bit_length() * (right if operator == "**" else 1))
        elif operator == "%" and isinstance(left, str):
            self.afford("format", left, right if isinstance(right, tuple) else [right])
        elif operator == "*":
            count, repeated = (left, right) if isinstance(left, int) else (right, left)
            self.require(count * len(repeated) if isinstance(repeated, Sized) else 0)
        return self.bounded(super().call_binop(context, operator, left, right))


Pieces = list[tuple[int, str | Tag]]  # each with the line that it starts on


def render(
    pieces: Pieces, variables: Mapping[str, object], folders: Sequence[Path]
) -> tuple[Pieces, dict[str, int], dict[str, str]]:
    """The output, the line of each name that no variable has, and what env_var() read."""
    # A loop or condition inside a string may be ours, or belong to a template that a procedure holds.
    as_text: Pieces = [
        (line, piece.text if isinstance(piece, Tag) and piece.optional and piece.text[1] == "%" else piece)
        for line, piece in pieces
    ]
    try:
        first = _render(pieces, variables, folders)
    except FlakeOrchError:
        if as_text == pieces:
            raise
        return _render(as_text, variables, folders)
    if first[1] and as_text != pieces:
        with suppress(FlakeOrchError):
            return min(first, _render(as_text, variables, folders), key=lambda each: len(each[1]))
    return first


def _render(
    pieces: Pieces, variables: Mapping[str, object], folders: Sequence[Path]
) -> tuple[Pieces, dict[str, int], dict[str, str]]:
    sandbox = Sandbox(folders)
    tags = [(line, piece) for line, piece in pieces if isinstance(piece, Tag)]
    assigned = (match[match.lastindex or 0] for _, tag in tags if (match := _ASSIGNED.match(tag.text)))
    known = {*variables, "env_var", "loop", *_WORD.findall(" ".join(assigned))}
    template = "".join(
        piece.text if isinstance(piece, Tag) and _is_live(piece, known, sandbox) else _disguised(piece, line)
        for line, piece in pieces
    )
    parts = ["1", *_LINE.split(sandbox.expand(template, variables).translate(_SHOW))]
    tags.sort(key=lambda each: each[1].optional)
    unnamed = {
        name: next((at for at, tag in tags if name in tag.text), 1) for name in dict.fromkeys(sandbox.unnamed)
    }
    return list(zip(map(int, parts[::2]), parts[1::2], strict=True)), unnamed, sandbox.from_environment


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply, or its recursion never ends"
    return f"it cannot find {error}" if isinstance(error, jinja2.TemplateNotFound) else str(error)


def _failed_line(error: Exception) -> int | None:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == "<template>"), None)


def _is_live(tag: Tag, known: set[str], sandbox: Sandbox) -> bool:
    if not tag.optional or tag.text.startswith("{%"):
        return not tag.optional or bool(_STATEMENT.match(tag.text))
    try:
        tree = sandbox.parse(tag.text)
    except (jinja2.TemplateSyntaxError, RecursionError):
        return False
    names = {name.name for name in tree.find_all(nodes.Name)}
    defaulted = any(each.name in ("default", "d") for each in tree.find_all(nodes.Filter))
    return bool(names) and (defaulted or names <= known)


def _disguised(piece: str | Tag, line: int) -> str:
    """Text that Jinja leaves alone, with a mark on each new line to say where it was."""
    first, *others = (piece.text if isinstance(piece, Tag) else piece).split("\n")
    marked = (_INDENT.sub(f"\\g<0>\ufdd2{at}\ufdd3", each, 1) for at, each in enumerate(others, line + 1))
    return "\n".join([first, *marked]).translate(_HIDE)
