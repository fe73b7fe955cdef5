"""The `thetahat` command: exit status 0 for a result, 2 for bad input, 3 for no maximum or no convergence."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from thetahat.cli.commands import app
from thetahat.cli.references import format_for_command
from thetahat.core.errors import ConvergenceError, Error, NoMaximumError


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _configure_process()
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
        if arguments is None:
            gc.freeze()  # The final garbage collection would take 0.1 s.
    except CycloptsError:
        sys.exit(2)
    except Error as error:
        print(f"thetahat: {format_for_command(error.message)}", file=sys.stderr)
        sys.exit(3 if isinstance(error, NoMaximumError | ConvergenceError) else 2)
    except OSError as error:  # Standard output may be a file on a full disk.
        print(f"thetahat: {error}", file=sys.stderr)
        sys.stdout = None  # Python would flush it again.
        sys.exit(2)


def _configure_process() -> None:
    """Exit without a traceback on SIGINT or SIGPIPE, and write UTF-8 even to a file on Windows."""
    logging.getLogger("calamine").setLevel(logging.ERROR)  # It warns of each chart sheet in a workbook.
    gc.set_threshold(100_000)  # Imports allocate many objects but few reference cycles.
    for name in {"SIGINT", "SIGPIPE"}.intersection(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
