"""Numbers to text and back, by Snowflake's format models."""

from __future__ import annotations

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from flake_orch.emulator.query.library.registry import Number
from flake_orch.errors import SqlError, Unsupported

EXACT = Context(prec=400, rounding=ROUND_HALF_UP)  # Python's default keeps only 28 digits
_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?\s*")
_LITERAL = r"""(?:"[^"]*"|[-=/:;() ])*"""
_FRAMED = re.compile(rf"({_LITERAL})(.*?)({_LITERAL})", re.DOTALL)
_FIXED = re.compile(
    r"(?P<lead>(?:FM|S|MI|B|\$)*)(?P<whole>[09,G]*)(?:(?P<point>[.D])(?P<fraction>[09]*))?"
    r"(?P<trail>(?:S|MI|\$|%)*)",
    re.IGNORECASE,
)
_EXPONENT = re.compile(r"((?:FM|S)*[09]*\.?[09]*)(E{2,7})", re.IGNORECASE)
_HEX = re.compile(r"(FM)?(S)?(0*X+)", re.IGNORECASE)


def decimal(value: Number) -> Decimal:
    return Decimal(repr(value)) if isinstance(value, float) else Decimal(value)


def rounded(value: Number, scale: int, mode: str = ROUND_HALF_UP) -> Decimal:
    found = decimal(value).quantize(Decimal(1).scaleb(-scale), mode, EXACT)
    return found if found else found.copy_abs()


def plain(value: Number) -> str:
    if not isinstance(value, float):
        return f"{Decimal(value):f}"
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    return f"{value:.{min(15, max(10, len(str(int(abs(value))))))}g}"


def write(value: Number, model: str) -> str:
    match = _FRAMED.fullmatch(model)
    assert match
    return match[1].replace('"', "") + _write(value, match[2]) + match[3].replace('"', "")


def _write(value: Number, model: str) -> str:
    if model.upper() in ("TM", "TM9", "AUTO"):
        return plain(value)
    if model.upper() == "TME":
        return f"{decimal(value).normalize(EXACT):{model[-1]}}".replace("+", "")
    if match := _HEX.fullmatch(model):
        whole_number, width = int(rounded(value, 0)), len(match[3])
        digits = format(
            abs(whole_number) if match[2] or whole_number >= 0 else whole_number % 16**width, model[-1]
        )
        digits = "#" * width if len(digits) > width else digits.zfill(len(match[3].lstrip("Xx")))
        return ("+-"[whole_number < 0] * bool(match[2]) + digits).rjust(0 if match[1] else len(model))
    if (match := _EXPONENT.fullmatch(model)) and math.isfinite(value):
        whole, _, fraction = match[1].partition(".")
        leading = sum(each in "09" for each in whole)
        number = Context(leading + len(fraction) or 1, ROUND_HALF_UP).create_decimal(decimal(value))
        power, width = number.adjusted() - leading + 1 if number else 0, len(match[2]) - 2
        exponent = f"{power:+0{width + 1}}" if width else str(power)
        text = _write(number.scaleb(-power, EXACT), match[1])
        return (text.rstrip() + match[2][0] + exponent).ljust(len(text) + 1 + len(exponent))
    match = _fixed(model)
    marks, decimals = (match["lead"] + match["trail"]).upper(), match["fraction"] or ""
    number = rounded(EXACT.multiply(decimal(value), 100 if "%" in marks else 1), len(decimals))
    whole, _, fraction = f"{number.copy_abs():f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.rfind("0") + 1, "0").ljust(len(decimals))
    places = re.sub("[,G]", "", match["whole"].upper())
    whole = "" if whole == "0" and ("B" in marks or not places) else whole
    whole = whole.zfill(len(places.lstrip("9")))
    if len(whole) > len(places):
        whole, fraction = "#" * len(places), "#" * len(decimals)
    sign = "-" if number < 0 else "+" if "S" in marks else " "
    trailing = bool(match["trail"].strip("$%"))
    pinned = trailing or "MI" in marks  # otherwise the sign stands next to the first digit
    text = ("" if pinned else sign) + "$" * ("$" in marks) + _grouped(whole, match["whole"])
    text = text.rjust(len(match["whole"]) + (not pinned) + ("$" in marks))
    text += ("." + fraction if match["point"] else "") + "%" * ("%" in marks)
    text = text + sign if trailing else sign + text if pinned else text
    return text.replace(" ", "") if "FM" in marks else text


def _fixed(model: str) -> re.Match[str]:
    if match := _FIXED.fullmatch(model):
        return match
    if re.search("[09]|TM", model, re.IGNORECASE):
        raise Unsupported(f"the number format '{model}'")
    raise SqlError(
        f"Bad output format model '{model}' for FIXED: invalid numeric format keyword", 100101, "22007"
    )


def _grouped(digits: str, model: str) -> str:
    left, text = list(digits), ""
    for element in reversed(model):
        if left:
            text = (left.pop() if element in "09" else ",") + text
    return text


def read(text: str, model: str | None = None) -> Decimal | None:
    """None if the text does not fit."""
    if model is not None:
        text = re.sub(r"^(\s*[-+]) +", r"\1", text)
    if model is None or model.upper() in ("TM", "TM9", "TME", "AUTO"):
        return Decimal(text.strip()) if _NUMBER.fullmatch(text) else None
    if _HEX.fullmatch(model):
        digits = len(model.upper().lstrip("FMS"))
        return Decimal(int(text, 16)) if re.fullmatch(rf"\s*[0-9a-fA-F]{{1,{digits}}}\s*", text) else None
    if _EXPONENT.fullmatch(model):
        return read(text)
    match = _fixed(model)
    found = re.fullmatch(r"\s*([-+]?)(\$?)([0-9,]*)(?:\.([0-9]*))?(%?)([-+]?)\s*", text)
    if not found or bool(found[2]) != ("$" in model) or bool(found[5]) != ("%" in model):
        return None
    whole, fraction = found[3].replace(",", ""), found[4] or ""
    if len(_grouped(whole, match["whole"]).replace(",", "")) < len(whole) or not whole + fraction:
        return None
    if len(fraction) > len(match["fraction"] or "") or found[3] not in (
        whole,
        _grouped(whole, match["whole"]),
    ):
        return None
    return Decimal(f"{found[1] or found[6]}0{whole}.{fraction}e{-2 if found[5] else 0}")
