"""The worker process: timeouts, failures, threads, forks and shutdown."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from derivation_helpers import LONG_TIMEOUT, derive

from thetahat.derivation.worker import IncompleteCallError, call_with_timeout

IMPORT_STATEMENT = f"from {call_with_timeout.__module__} import call_with_timeout\n"


def run_program(source):
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", source], capture_output=True, text=True, timeout=LONG_TIMEOUT
    )


def test_timed_out_worker_is_replaced():
    first_worker_pid = call_with_timeout(LONG_TIMEOUT, os.getpid)
    with pytest.raises(IncompleteCallError, match="out of time"):
        call_with_timeout(0.2, time.sleep, 1000)
    assert call_with_timeout(LONG_TIMEOUT, os.getpid) not in (first_worker_pid, os.getpid())


def test_worker_exit_and_exception_are_reported():
    with pytest.raises(IncompleteCallError, match="stopped"):
        call_with_timeout(LONG_TIMEOUT, os._exit, 1)
    with pytest.raises(IncompleteCallError, match="ZeroDivisionError"):
        call_with_timeout(LONG_TIMEOUT, divmod, 1, 0)


def test_printed_output_does_not_corrupt_reply():
    assert call_with_timeout(LONG_TIMEOUT, print, "this must not reach the pipe") is None


def test_timeout_in_one_thread_does_not_affect_another():
    with ThreadPoolExecutor(2) as pool:
        timeout_future = pool.submit(call_with_timeout, 0.3, time.sleep, 1000)
        derivation_future = pool.submit(derive, "poisson")
    assert isinstance(timeout_future.exception(), IncompleteCallError)
    assert str(derivation_future.result().estimator["rate"]) == "mean(x)"


def test_worker_does_not_import_numba():
    derive("normal")
    assert call_with_timeout(LONG_TIMEOUT, eval, "'numba' in __import__('sys').modules") is False


def test_busy_worker_exits_with_its_parent(tmp_path):
    heartbeat_path = tmp_path / "heartbeat"
    worker_source = (
        "import time\n"
        "for _ in range(6000):\n"
        f"    open({str(heartbeat_path)!r}, 'ab', 0).write(b'.')\n"
        "    time.sleep(0.02)"
    )
    run_program(
        IMPORT_STATEMENT + "import os, threading, time\n"
        f"threading.Thread(target=call_with_timeout, args=({LONG_TIMEOUT}, exec, {worker_source!r})).start()\n"
        f"while not os.path.exists({str(heartbeat_path)!r}): time.sleep(0.01)\n"
        "os._exit(0)"
    )
    file_sizes = [-1, heartbeat_path.stat().st_size]
    while file_sizes[-1] != file_sizes[-2]:
        assert len(file_sizes) < 60
        time.sleep(0.5)
        file_sizes.append(heartbeat_path.stat().st_size)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows does not fork")
def test_forked_child_starts_separate_worker():
    result = run_program(
        IMPORT_STATEMENT + "import os, sys, warnings\n"
        "warnings.simplefilter('ignore', DeprecationWarning)\n"
        f"worker_pid = call_with_timeout({LONG_TIMEOUT}, os.getpid)\n"
        f"if os.fork() == 0: sys.exit(call_with_timeout({LONG_TIMEOUT}, os.getpid) == worker_pid)\n"
        f"print(os.wait()[1], call_with_timeout({LONG_TIMEOUT}, os.getpid) == worker_pid)"
    )
    assert result.stdout.strip() == "0 True"
    assert result.stderr == ""
