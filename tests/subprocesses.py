"""Run Python code in a new process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TIMEOUT_SECONDS = 900  # With an empty cache, the process compiles everything that it uses.


def run_python(code, directory=None, **environment):
    """Return the output of `code`, which must succeed with no warning. `directory` is its working directory."""
    with tempfile.TemporaryDirectory() as script_directory:
        # The processes that multiprocessing spawns import the main module, so it must be a file.
        script = Path(script_directory, "script.py")
        script.write_text(code, encoding="utf-8")
        result = subprocess.run(
            [sys.executable, "-B", script],
            cwd=directory,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
