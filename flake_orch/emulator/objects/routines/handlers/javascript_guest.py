"""Runs JavaScript bodies, each in a fresh QuickJS context, which has no files and no network."""

from __future__ import annotations

import json
import os
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import quickjs

from flake_orch.emulator.objects.routines.handlers import locales
from flake_orch.emulator.objects.routines.handlers.guest import Host, Invocation
from flake_orch.errors import SqlError, Unsupported

MEMORY_LIMIT = 512 * 1024 * 1024


def main() -> None:
    host, api = Host(), Path(__file__).with_name("api.js").read_text(encoding="utf-8")

    def formatted(write: Callable[..., object], arguments: str) -> str:
        try:
            return json.dumps(write(*json.loads(arguments)))
        except Unsupported as error:
            host.unsupported(error.message.removeprefix("unsupported: "))

    def run(invocation: Invocation) -> object:
        context = quickjs.Context()
        context.set_memory_limit(MEMORY_LIMIT)
        context.add_callable("$request", lambda text: json.dumps(host.request(json.loads(text))))
        context.add_callable("$unsupported", host.unsupported)
        context.add_callable("$now", lambda: host.now * 1000)
        context.add_callable("$random", random.Random(invocation.seed).random)
        context.add_callable("$zone", lambda: os.environ["TZ"])
        context.add_callable("$formatNumber", partial(formatted, locales.format_number))
        context.add_callable("$dateParts", partial(formatted, locales.date_parts))
        try:
            outcome = json.loads(context.eval(api)(json.dumps(invocation._asdict())))
        except (quickjs.JSException, quickjs.StackOverflow) as error:  # too little left to report it
            raise SqlError(f"JavaScript execution error: {error}", 100132, "P0000") from None
        if "error" in outcome:
            raise SqlError(outcome["error"], outcome["code"], "P0000")
        return outcome["value"]

    host.serve(run)


if __name__ == "__main__":
    main()
