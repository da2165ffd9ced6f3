"""A spec, run from the command line."""

import subprocess
import sys
from pathlib import Path

SPECS = Path(__file__).parents[2] / "specs"


def test_nhefs(tmp_path):
    command = [
        sys.executable,
        "-c",
        "from assumptio.cli import main; main()",
        "run",
        SPECS / "nhefs.py",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "3.3" in done.stdout
    assert "data:image/svg+xml" in (tmp_path / "nhefs.html").read_text(encoding="utf-8")
