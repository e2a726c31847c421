"""XML in a VARIANT: an element is an object, with its tag under `@` and its content under `$`."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from flake_orch.errors import SqlError

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,36})(\.\d{1,37})?")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"})


class Element(dict[str, Any]):
    converted = True  # whether numbers and Booleans were recognized in its text

    @property
    def content(self) -> list[Any]:
        return self["$"] if isinstance(self["$"], list) else [self["$"]]


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def parse(text: str, converted: bool = True, keep_space: bool = False) -> list[Element]:
    """The outermost elements, of which a file may have several."""
    from xml.parsers import expat

    def value(written: str) -> Any:
        if converted and _NUMBER.fullmatch(written):
            return Decimal(written) if "." in written else int(written)
        return {"true": True, "false": False}.get(written, written) if converted else written

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element({"@": tag, "$": [], **{f"@{key}": value(each) for key, each in attributes.items()}})
        element.converted = converted
        stack[-1]["$"].append(element)
        stack.append(element)

    def characters(more: str) -> None:
        items = stack[-1]["$"]
        items.append(items.pop() + more if items and isinstance(items[-1], str) else more)

    def end(_: str) -> None:
        element = stack.pop()
        kept = [each for each in element["$"] if not isinstance(each, str) or each.strip()]
        items = [
            value(each if keep_space else each.strip()) if isinstance(each, str) else each for each in kept
        ]
        element["$"] = items if len(items) > 1 else items[0] if items else ""

    stack = [Element({"$": []})]
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, characters
    # Without its DOCTYPE, which Snowflake ignores too, a document cannot declare entities.
    body = re.sub(r"<\?xml\s[^>]*\?>|<!DOCTYPE[^>\[]*(\[.*?\])?\s*>", "", text, flags=re.DOTALL)
    try:
        parser.Parse(f"<_>{body}</_>", True)
    except expat.ExpatError as error:
        raise SqlError(f"Error parsing XML: {error}", 100100, "22P02") from None
    found = [each for each in stack[0]["$"][0].content if each != ""]
    if not all(isinstance(each, Element) for each in found):
        raise SqlError("Error parsing XML: not an XML element", 100100, "22P02")
    return found


def write(element: Element, margin: str = "") -> str:
    """With a margin of a line break, as a client is shown it."""

    def text(value: Any) -> str:
        return str(value).lower() if isinstance(value, bool) else escape(str(value))

    tag, items = element["@"], element.content
    attributes = "".join(f' {key[1:]}="{text(each)}"' for key, each in sorted(element.items()) if key[1:])
    margin *= any(isinstance(each, Element) for each in items)
    inner = margin and f"{margin}  "
    content = "".join(
        inner + (write(each, inner) if isinstance(each, Element) else text(each)) for each in items
    )
    return f"<{tag}{attributes}>{content}{margin}</{tag}>"
