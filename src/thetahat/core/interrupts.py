"""Deferral of SIGINT (Ctrl-C) during operations that are unsafe to interrupt."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def defer_interrupts() -> Iterator[None]:
    """Defer SIGINT until the block exits.

    An interrupt crashes the process within LLVM's callbacks into Python, and leaves SymPy partially imported.
    """
    handler = signal.getsignal(signal.SIGINT)
    pending_signals = []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: pending_signals.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pending_signals:
            handler(*pending_signals[0])
