"""Compression, encryption, encodings, and the string functions on BINARY."""

from __future__ import annotations

import base64
import bz2
import hashlib
import re
import zlib
from typing import Any

from flake_orch.emulator.core.types import MAX_LENGTH
from flake_orch.emulator.core.variant import NULL, Object
from flake_orch.emulator.query.library.conversions import decode, encode
from flake_orch.emulator.query.library.registry import FUNCTIONS, ON_BINARY, Function, function
from flake_orch.emulator.query.library.strings import Data, or_null
from flake_orch.errors import SqlError, Unsupported

_TAG = 16  # bytes


def _method(written: str) -> tuple[str, int | None]:
    if not (match := re.fullmatch(r"\s*(snappy|zlib|zstd|bz2)\s*(?:\((\d+)\))?\s*", written.lower())):
        raise SqlError(f"Unknown compression method '{written}'", 100194, "42P19")
    return match[1], int(match[2] or 0) or None


@function()
def compress(data: Data, method: str) -> bytes:
    name, level = _method(method)
    if name in ("zlib", "bz2"):
        return zlib.compress(data, level or -1) if name == "zlib" else bz2.compress(data, level or 9)
    import pyarrow as pa

    return bytes(pa.Codec(name, level if name == "zstd" else None).compress(data))


@function()
def decompress_binary(data: bytes, method: str) -> bytes:
    import pyarrow as pa

    name = _method(method)[0]
    try:
        if name == "snappy":  # it begins with its length, seven bits to a byte
            last = next(index for index, each in enumerate(data) if each < 128)
            size = sum((each & 127) << 7 * index for index, each in enumerate(data[: last + 1]))
            return bytes(pa.decompress(data, min(size, MAX_LENGTH), name))
        with pa.CompressedInputStream(pa.BufferReader(data), "gzip" if name == "zlib" else name) as stream:
            if len(found := stream.read(MAX_LENGTH + 1)) <= MAX_LENGTH:
                return bytes(found)
    except (OSError, StopIteration):
        pass
    raise SqlError(f"Can't decompress data with method '{method}'", 100195, "22000")


@function()
def decompress_string(data: bytes, method: str) -> str:
    return encode(decompress_binary(data, method), "UTF-8")


def _mode(method: str) -> tuple[str, bool]:
    """AES's mode, and whether it pads."""
    if not (match := re.fullmatch(r"AES-(ECB|CBC|GCM|CTR|OFB|CFB)(?:/PAD:(PKCS|NONE))?", method.upper())):
        raise SqlError(f"Malformed encryption method parameter: {method}", 100313, "22023")
    return match[1], match[1] in ("ECB", "CBC") and match[2] != "NONE"


def _cipher(mode: str, key: bytes, vector: bytes, *tag: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    if not (make := getattr(modes, mode, None)):
        raise Unsupported(f"the encryption mode {mode}")
    return Cipher(algorithms.AES(key), make() if mode == "ECB" else make(vector, *tag))


def _vector_size(mode: str) -> int:
    return {"ECB": 0, "GCM": 12}.get(mode, 16)


@function()
def encrypt_raw(
    data: bytes, key: bytes, vector: bytes | None, extra: bytes | None = None, method: str = "AES-GCM"
) -> Object:
    """Where Snowflake draws a vector at random, ours comes from the input, so that a run can be repeated."""
    mode, pads = _mode(method)
    vector = vector or hashlib.sha256(key + data).digest()[: _vector_size(mode)]
    encryptor, missing = _cipher(mode, key, vector).encryptor(), 16 - len(data) % 16
    if extra and mode == "GCM":
        encryptor.authenticate_additional_data(extra)
    found = encryptor.update(data + bytes([missing]) * missing * pads) + encryptor.finalize()
    return {"ciphertext": found, "iv": vector or NULL} | ({"tag": encryptor.tag} if mode == "GCM" else {})


@function()
def decrypt_raw(
    data: bytes,
    key: bytes,
    vector: bytes | None,
    extra: bytes | None = None,
    method: str = "AES-GCM",
    tag: bytes | None = None,
) -> bytes:
    from cryptography.exceptions import InvalidTag

    mode, pads = _mode(method)
    try:
        decryptor = _cipher(mode, key, vector or b"", *[tag or b""] * (mode == "GCM")).decryptor()
        if extra and mode == "GCM":
            decryptor.authenticate_additional_data(extra)
        found: bytes = decryptor.update(data) + decryptor.finalize()
        if not pads or (found and 0 < found[-1] <= 16 and found.endswith(found[-1:] * found[-1])):
            return found[: -found[-1]] if pads else found
    except (InvalidTag, ValueError):
        pass
    raise SqlError("Decryption failed. Check encrypted data, key, AAD, or AEAD tag.", 100311, "22023")


@function()
def encrypt(data: Data, passphrase: Data, extra: Data | None = None, method: str = "AES-GCM") -> bytes:
    parts = encrypt_raw(data, hashlib.sha256(passphrase).digest(), None, extra, method)
    return b"".join(parts[key] for key in ("iv", "ciphertext", "tag") if isinstance(parts.get(key), bytes))


@function()
def decrypt(data: bytes, passphrase: Data, extra: Data | None = None, method: str = "AES-GCM") -> bytes:
    mode = _mode(method)[0]
    start, end = _vector_size(mode), len(data) - _TAG * (mode == "GCM")
    return decrypt_raw(
        data[start:end], hashlib.sha256(passphrase).digest(), data[:start], extra, method, data[end:]
    )


for _name in ("DECRYPT", "DECRYPT_RAW"):
    FUNCTIONS[f"TRY_{_name}"] = FUNCTIONS[_name]._replace(call=or_null(FUNCTIONS[_name].call))


@function()
def hex_encode(data: Data, upper: int = 1) -> str:
    return data.hex().upper() if upper else data.hex()


@function()
def base64_encode(data: Data, width: int = 0, alphabet: str = "") -> str:
    text = base64.b64encode(data).decode().translate(str.maketrans("+/="[: len(alphabet)], alphabet))
    return "\n".join(re.findall(f".{{1,{width}}}", text)) if width else text


def _offer_decoders(model: str) -> None:
    @function(f"{model}_DECODE_BINARY")
    def binary(text: str, alphabet: str = "") -> bytes:
        return decode(text.translate(str.maketrans(alphabet, "+/="[: len(alphabet)])), model)

    @function(f"{model}_DECODE_STRING")
    def string(text: str, alphabet: str = "") -> str:
        return encode(binary(text, alphabet), "UTF-8")

    for name in (f"{model}_DECODE_BINARY", f"{model}_DECODE_STRING"):
        FUNCTIONS[f"TRY_{name}"] = FUNCTIONS[name]._replace(call=or_null(FUNCTIONS[name].call))


_offer_decoders("HEX")
_offer_decoders("BASE64")


ON_BINARY["REVERSE"] = Function(lambda data: data[::-1], ("bytes",), 1, False, "bytes")
