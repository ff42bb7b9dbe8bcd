"""Scripts for the lab's Spark, which is slow to start and so runs many at once."""

import json
import subprocess
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from harness.lab import SCRIPT

#: A verb and its arguments, as lab/README.md lists them.
Step = tuple[str, ...]


class SparkError(Exception):
    pass


def run(folder: Path, scripts: Sequence[Sequence[Step]]) -> list[list[str] | SparkError]:
    """For each script: the rows of its last step, or the first of its failures."""
    (folder / "script.json").write_text(json.dumps([step for steps in scripts for step in steps]))
    done = subprocess.run([SCRIPT, "spark", folder], capture_output=True, text=True)
    if done.returncode != 0:
        raise SparkError(done.stderr[-4000:])
    outcomes = iter(json.loads((folder / "outcomes.json").read_text()))
    results: list[list[str] | SparkError] = []
    for steps in scripts:
        own = list(zip(steps, islice(outcomes, len(steps)), strict=True))
        errors = [SparkError(f"{step}: {it['error']}") for step, it in own if "error" in it]
        results.append(errors[0] if errors else own[-1][1]["rows"])
    return results
