"""`flake-orch init`."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path
from typing import Annotated

import typer

from flake_orch.errors import FlakeOrchError

STARTER = Path(__file__).parents[2] / "starter"


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
) -> None:
    """Write a small working project."""
    files = [folder / file.relative_to(STARTER) for file in sorted(STARTER.rglob("*.*"))]
    if taken := [str(file) for file in files if file.exists()]:
        raise FlakeOrchError(f"nothing was written, because this exists already: {', '.join(taken)}")
    shutil.copytree(STARTER, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    print("\n".join(f"wrote {file}" for file in files))
    print(f"\nNext: flake-orch check {shlex.quote(str(folder))}")
