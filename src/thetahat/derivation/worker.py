"""Function calls with a timeout. They run in a worker process, because a thread cannot be killed."""

import atexit
import contextlib
import importlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, Any, TypeVar, cast

Result = TypeVar("Result")

_WORKER_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_requests; serve_requests()"
_IMPORT_TIMEOUT = 300.0  # Seconds.
_HEADER_SIZE = 8  # Each message starts with its length, in this many bytes.
_THREAD_STATE = threading.local()


class IncompleteCallError(Exception):
    """A call timed out, its process exited, or it raised an exception that is not one of the library's errors."""


class _Worker:
    """The parent's handle on one worker process."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _WORKER_PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # The iteration order of SymPy's sets must not change the form of a result from one run to the next.
            env={**os.environ, "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self.request_pipe = cast(IO[bytes], self.process.stdin)
        self.reply_pipe = cast(IO[bytes], self.process.stdout)
        self._imported_modules: set[str] = set()
        _ALL_WORKERS.add(self)

    def wait_until_imported(self, module: str) -> None:
        """Block until the process has started and has imported `module`."""
        if module not in self._imported_modules:
            self.send_request(pickle.dumps((_import_module, (module,))), _IMPORT_TIMEOUT)
            self._imported_modules.add(module)

    def send_request(self, request: bytes, timeout: float) -> bytes:
        """Return the reply. Kill the process if none arrives within `timeout` seconds."""
        timed_out = threading.Event()

        def kill_on_timeout() -> None:
            timed_out.set()
            self.process.kill()

        timer = threading.Timer(timeout, kill_on_timeout)
        timer.daemon = True
        timer.start()
        try:
            _write_message(self.request_pipe, request)
            reply = _read_message(self.reply_pipe)
        except (EOFError, OSError):
            reply = b""
        finally:
            timer.cancel()
            timer.join()
        if timed_out.is_set():
            raise IncompleteCallError("it ran out of time")
        if not reply:
            raise IncompleteCallError("SymPy's process stopped")
        return reply

    def terminate(self) -> None:
        _ALL_WORKERS.discard(self)
        self.process.kill()
        self.process.wait()
        for pipe in (self.request_pipe, self.reply_pipe):
            with contextlib.suppress(OSError):
                pipe.close()


# A thread has exclusive use of a worker during a call, so one thread's timeout never affects another's call.
_IDLE_WORKERS: list[_Worker] = []
_ALL_WORKERS: set[_Worker] = set()


def get_call_seconds() -> float:
    """The total time of this thread's calls, excluding the start-up and imports of workers."""
    return getattr(_THREAD_STATE, "call_seconds", 0.0)


def call_with_timeout(timeout: float, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call an importable `function` in a worker process. The `timeout`, in seconds, starts when the worker is ready.

    The library's own errors propagate. Every other failure raises IncompleteCallError.
    """
    if timeout <= 0:
        raise IncompleteCallError("no time was left for it")
    request = pickle.dumps((function, arguments))
    worker = _acquire_worker()
    try:
        worker.wait_until_imported(function.__module__)
        start_time = time.monotonic()
        try:
            reply = worker.send_request(request, timeout)
        finally:
            _THREAD_STATE.call_seconds = get_call_seconds() + time.monotonic() - start_time
    except BaseException:
        worker.terminate()
        raise
    _IDLE_WORKERS.append(worker)
    result, error = pickle.loads(reply)
    if error:
        raise error
    return cast(Result, result)


def _acquire_worker() -> _Worker:
    """Return an idle worker that is still running, or else start one."""
    while True:
        try:
            worker = _IDLE_WORKERS.pop()  # Atomic, unlike a test for emptiness followed by a pop.
        except IndexError:
            break
        if worker.process.poll() is None:
            return worker
        worker.terminate()
    try:
        return _Worker()
    except OSError as error:
        raise IncompleteCallError(f"no process could be started for SymPy ({error})") from error


def serve_requests() -> None:
    """The main loop of a worker process."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    reply_pipe = sys.stdout.buffer
    sys.stdout = sys.stderr  # Printed output must not corrupt the replies.

    def read_requests() -> None:
        # The pipe closes however the parent exits, and this thread detects that even while SymPy is busy.
        with contextlib.suppress(EOFError, OSError):
            while True:
                requests.put(_read_message(sys.stdin.buffer))
        os._exit(0)

    request = _read_message(sys.stdin.buffer)
    # On Windows a pending read of the pipe can block the loading of extension modules, so load them first.
    for module in ("numpy", "sympy", "scipy.special"):
        _import_module(module)

    threading.Thread(target=read_requests, daemon=True).start()
    try:
        while True:
            _write_message(reply_pipe, _handle_request(request))
            request = requests.get()
    finally:
        os._exit(1)


def _import_module(name: str) -> None:
    importlib.import_module(name)  # The module is not returned, since it cannot be pickled.


def _handle_request(request: bytes) -> bytes:
    """Run a pickled call, and return the pickled pair (result, error)."""
    try:
        function, arguments = pickle.loads(request)
        return pickle.dumps((function(*arguments), None))
    except Exception as error:
        if type(error).__module__.startswith("thetahat.core"):
            return pickle.dumps((None, error))
        # Some of SymPy's exceptions cannot be pickled.
        return pickle.dumps((None, IncompleteCallError(f"the algebra failed ({type(error).__name__})")))


def _write_message(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(_HEADER_SIZE) + message)
    pipe.flush()


def _read_message(pipe: IO[bytes]) -> bytes:
    length = int.from_bytes(pipe.read(_HEADER_SIZE))
    message = pipe.read(length)
    if not length or len(message) < length:
        raise EOFError
    return message


@atexit.register
def _terminate_idle_workers() -> None:
    while _IDLE_WORKERS:
        _IDLE_WORKERS.pop().terminate()


def _detach_workers_after_fork() -> None:
    """A forked child must neither use its parent's workers nor keep their pipes open."""
    for worker in _ALL_WORKERS:
        worker.process.returncode = 0
        for pipe in (worker.request_pipe, worker.reply_pipe):
            # The buffer's lock may be held by a thread that does not exist in the child.
            cast(Any, pipe).raw.close()
    _ALL_WORKERS.clear()
    _IDLE_WORKERS.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_detach_workers_after_fork)
