"""Upgrades every dependency, and records the versions in pyproject.toml. Then run `.ci/run`.

python .ci/pin_versions.py
"""

import re
import subprocess
import sys
from pathlib import Path

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
CONSTRAINTS = re.compile(r"(?ms)^constraint-dependencies = \[.*?^\]")


def write_constraints(pins):
    lines = "".join(f'    "{pin}",\n' for pin in pins)
    text = CONSTRAINTS.sub(f"constraint-dependencies = [\n{lines}]", PYPROJECT.read_text("utf-8"))
    PYPROJECT.write_text(text, "utf-8")


def main():
    original = PYPROJECT.read_bytes()
    write_constraints([])
    command = [sys.executable, "-m", "uv", "export", "--upgrade", "--group", "dev", "--no-hashes"]
    try:
        exported = subprocess.check_output(command, cwd=PYPROJECT.parent, text=True)
    except BaseException:
        PYPROJECT.write_bytes(original)
        raise
    write_constraints(re.findall(r"(?m)^[\w.-]+==\S+", exported))


if __name__ == "__main__":
    main()
