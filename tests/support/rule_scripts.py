"""Rule scripts as tests. Each case starts in an empty schema LAB.S."""

from flake_orch.probing.cases import play, show


def run_case(case, connect, advance):
    for result in play(case, connect, advance):
        got = (
            f"failed: {result.error}" if result.error else " ".join(sorted(map(show, result.rows))) or "none"
        )
        assert result.met, (
            f"{case.file}:{result.line}: {result.text}\nexpected {result.expected}\n     got {got}"
        )
