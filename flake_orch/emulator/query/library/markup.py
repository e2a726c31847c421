"""Functions on XML."""

from __future__ import annotations

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.datatypes import xml
from flake_orch.emulator.core.settings import Settings
from flake_orch.emulator.core.variant import NULL, Object, Variant
from flake_orch.emulator.query.library.conversions import text
from flake_orch.emulator.query.library.registry import function
from flake_orch.errors import SqlError


@function()
def parse_xml(written: str, disable_auto_convert: bool = False) -> Object | None:
    if len(found := xml.parse(written, not disable_auto_convert)) > 1:
        raise SqlError("Error parsing XML: more than one document in the input", 100100, "22P02")
    return found[0] if found else None


@function()
def check_xml(written: str, disable_auto_convert: bool = False) -> str | None:
    try:
        parse_xml(written, disable_auto_convert)
    except SqlError as error:
        return error.message.partition(": ")[2]
    return None


@function()
def xmlget(parent: Variant, tag: str, instance: int = 0) -> Object | None:
    content = parent.content if isinstance(parent, xml.Element) else []
    found = [each for each in content if isinstance(each, xml.Element) and each["@"] == tag]
    return found[instance] if 0 <= instance < len(found) else None


@function()
def to_xml(value: Variant, *, settings: Settings) -> str:
    def element(tag: str, each: Variant) -> str:
        if each is None or each is NULL:
            return f'<{tag} type="NULL_VALUE" xsi:nil="true"></{tag}>'
        if isinstance(each, dict | list):
            pairs = sorted(each.items()) if isinstance(each, dict) else [("e", item) for item in each]
            content = "".join(element(*pair) for pair in pairs)
        else:
            content = xml.escape(text(each, settings))
        return f'<{tag} type="{variant.kind(each)}">{content}</{tag}>'

    return xml.write(value) if isinstance(value, xml.Element) else element("SnowflakeData", value)
