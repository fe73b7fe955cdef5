"""The shared thread pool, and parallel loops over it."""

import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from numba.core.compiler_lock import global_compiler_lock

from thetahat.core.errors import Error

T = TypeVar("T")

_pool = ThreadPoolExecutor(os.cpu_count(), "thetahat")


def count_threads() -> int:
    """THETAHAT_THREADS if it is set, or else the number of CPUs available to this process."""
    if setting := os.environ.get("THETAHAT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise Error(f"THETAHAT_THREADS must be a whole number from 1, not {setting!r}.")
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map_ranges(function: Callable[[int, int], T], item_count: int) -> list[T]:
    """Split range(item_count) among the threads, and return each `function(start, stop)` in order.

    The calling thread processes the first range.
    """
    # A pool thread that waited for the pool could deadlock.
    is_pool_thread = threading.current_thread().name.startswith("thetahat_")
    thread_count = 1 if is_pool_thread else min(count_threads(), item_count)
    offsets = [item_count * thread // thread_count for thread in range(thread_count + 1)]
    # The context holds NumPy's floating-point error settings.
    futures = [
        _pool.submit(copy_context().run, function, start, stop) for start, stop in itertools.pairwise(offsets[1:])
    ]
    return [function(0, offsets[1]), *(future.result() for future in futures)]


def parallel_for_each(function: Callable[[int], object], items: range) -> None:
    """Call `function` on every item, with dynamic scheduling: each thread takes the next item when it is idle."""
    pending_items = iter(items)
    try:
        parallel_map_ranges(lambda *_: [function(item) for item in pending_items], len(items))
    finally:
        list(pending_items)  # Exhaust the iterator, so that the other threads stop after an exception or Ctrl-C.


def _reset_after_fork() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), "thetahat")
    global_compiler_lock.release()


# A forked child inherits the pool without its threads, and the compiler's lock without its holder.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=_reset_after_fork,
    )
