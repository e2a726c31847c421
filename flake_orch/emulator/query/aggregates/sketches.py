"""Estimates and their states, and bitmaps. A state holds all its values, so an estimate is exact."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import Any

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.types import ARRAY, BINARY, OBJECT, VARIANT, SqlType
from flake_orch.emulator.core.variant import Array, Object, Variant
from flake_orch.emulator.query import bridge
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.expressions.aggregates import AggregateClauses, offer
from flake_orch.emulator.query.expressions.lambdas import json_array
from flake_orch.emulator.query.library.registry import function
from flake_orch.emulator.query.library.strings import hash_values
from flake_orch.emulator.query.values import Value

_BUCKET = 32_768


def _summary(
    names: str, returns: SqlType, most: int = 1, hashed: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    """Offer an aggregate that is a function of the array of a group's values, and of further arguments."""

    def register(compute: Callable[..., Any]) -> Callable[..., Any]:
        @offer(names, 1, None if hashed else most)
        def build(call: AggregateClauses, *arguments: Value) -> Value:
            value, *rest = arguments
            if call.name == "MINHASH":
                value, rest = calls.apply(call.scope, "HASH", rest), [value]
            elif hashed and rest:
                value, rest = calls.apply(call.scope, "HASH", arguments), []
            return bridge.call(
                call.scope, compute, [json_array(call.collect(value, VARIANT)), *rest], returns
            )

        return compute

    return register


def _packed(numbers: Array) -> bytes:
    return json.dumps(sorted(set(numbers))).encode()


@_summary("HLL_ACCUMULATE", BINARY, hashed=True)
def _distinct(items: Array) -> bytes:
    return _packed([hash_values(each) for each in items])


@_summary("HLL_COMBINE BITMAP_OR_AGG", BINARY)
def _union(states: Array) -> bytes:
    return _packed([each for state in states for each in json.loads(state)])


_summary("BITMAP_CONSTRUCT_AGG", BINARY)(lambda positions: _packed([int(each) for each in positions]))


@function("HLL_ESTIMATE", "BITMAP_COUNT")
def _size(state: bytes) -> int:
    return len(json.loads(state))


@function()
def hll_export(state: bytes) -> Object:
    return {"hashes": json.loads(state)}


@function()
def hll_import(state: Object) -> bytes:
    return _packed(state["hashes"])


@function()
def bitmap_bucket_number(number: int) -> int:
    return (number - 1) // _BUCKET + 1 if number > 0 else -(-number // _BUCKET)


@function()
def bitmap_bit_position(number: int) -> int:
    return (number - 1 if number > 0 else -number) % _BUCKET


@_summary("APPROX_PERCENTILE_ACCUMULATE", OBJECT)
def _digest(items: Array) -> Object:
    return {
        "state": [each for item in sorted(map(float, items)) for each in (item, 1.0)],
        "type": "tdigest",
        "version": 1,
    }


_summary("APPROX_PERCENTILE_COMBINE", OBJECT)(
    lambda states: _digest([*chain(*(each["state"][::2] for each in states))])
)


@function()
def approx_percentile_estimate(state: Object, share: float) -> float | None:
    if not 0 <= share <= 1:
        raise ValueError("the percentile must be between 0 and 1")
    if not (items := state["state"][::2]):
        return None
    below, part = divmod(share * (len(items) - 1), 1)
    return float(items[int(below)] * (1 - part) + items[min(int(below) + 1, len(items) - 1)] * part)


def _counted(pairs: Array) -> Object:
    counts: Counter[str] = Counter()
    for value, count in pairs:
        counts[variant.dumps(value)] += count
    return {
        "state": [[variant.loads(key), count] for key, count in counts.most_common()],
        "type": "approx_top_k",
    }


_summary("APPROX_TOP_K", ARRAY, 3)(
    lambda items, k=1, _=0: _counted([(each, 1) for each in items])["state"][:k]
)
_summary("APPROX_TOP_K_ACCUMULATE", OBJECT, 2)(lambda items, _=0: _counted([(each, 1) for each in items]))
_summary("APPROX_TOP_K_COMBINE", OBJECT, 2)(
    lambda states, _=0: _counted([*chain(*(each["state"] for each in states))])
)


@function()
def approx_top_k_estimate(state: Object, count: int = 1) -> Array:
    return list(state["state"][:count])


@_summary("MINHASH", OBJECT, hashed=True)
def _minhash(hashes: Array, _: Variant = None) -> Object:
    return {"state": sorted(set(hashes)), "type": "minhash", "version": 1}


_summary("MINHASH_COMBINE", OBJECT)(lambda states: _minhash([*chain(*(each["state"] for each in states))]))


@_summary("APPROXIMATE_SIMILARITY APPROXIMATE_JACCARD_INDEX", SqlType("NUMBER", 38, 6))
def _similarity(states: Array) -> float | None:
    sets = [set(each["state"]) for each in states]
    return len(set.intersection(*sets)) / len(set.union(*sets)) if any(sets) else None
