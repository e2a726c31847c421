"""Files as they were at a commit."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flake_orch.errors import FlakeOrchError


@contextmanager
def checked_out(paths: Sequence[Path], ref: str) -> Iterator[list[Path]]:
    """Those of the paths that were there, in a scratch folder. The work tree and its index are left alone."""
    with tempfile.TemporaryDirectory() as scratch:

        def git(folder: Path, *words: str) -> str:
            environment = os.environ | {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
            done = subprocess.run(
                ["git", *words], cwd=folder, env=environment, capture_output=True, text=True
            )
            if done.returncode:
                raise FlakeOrchError(
                    f"{ref} is neither a path nor a commit of these files: {done.stderr.strip()}"
                )
            return done.stdout.rstrip("\n")

        first, copy = paths[0].resolve(), Path(scratch, "old")
        top = Path(git(first if first.is_dir() else first.parent, "rev-parse", "--show-toplevel")).resolve()
        if outside := [path for path in paths if not path.resolve().is_relative_to(top)]:
            raise FlakeOrchError(f"{outside[0]} is outside the repository {top}")
        git(top, "read-tree", git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}"))
        git(top, "checkout-index", "--all", f"--prefix={copy}/")
        yield [each for path in paths if (each := copy / path.resolve().relative_to(top)).exists()]
