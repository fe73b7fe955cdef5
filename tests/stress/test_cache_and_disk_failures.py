"""Concurrent use of the cache, corrupt entries and a full disk."""

import contextlib
import io
import subprocess
import sys
from pathlib import Path

import pytest
from stress_helpers import X, fit_user_family, linux_only
from subprocesses import run_python

pytestmark = linux_only


CONCURRENT_FIT_PROGRAM = """
import multiprocessing, os, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import thetahat as th

def fit(family, barrier):
    barrier.wait(200)
    params = th.fit(family, [1, 2, 6]).params
    assert abs(params["rate"] - {"exponential": 1 / 3, "poisson": 3}[family]) < 1e-12

if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(fit, ["exponential"] * 8, [threading.Barrier(8)] * 8))
        barrier = multiprocessing.get_context("spawn").Barrier(4)
        contexts = map(multiprocessing.get_context, ["fork", "spawn"])
        children = [context.Process(target=fit, args=("poisson", barrier), daemon=True) for context in contexts]
        for child in children:
            child.start()
        list(pool.map(fit, ["poisson"] * 2, [barrier] * 2))
    for child in children:
        child.join(200)
    print([child.exitcode for child in children])
"""


@pytest.mark.slow
def test_threads_and_processes_share_cold_cache(tmp_path):
    directory = tmp_path / "cache"
    assert run_python(CONCURRENT_FIT_PROGRAM, tmp_path, THETAHAT_CACHE=str(directory)) == "[0, 0]\n"
    assert any(directory.iterdir()) and not any(directory.glob("*.part"))


@pytest.mark.slow
def test_corrupt_cache_entries_are_rewritten(tmp_path, monkeypatch):
    fit_user_family("warm")
    monkeypatch.setenv("THETAHAT_CACHE", str(tmp_path))
    fit_user_family("first")
    originals = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}
    entries = list(originals.values())
    corrupted = {}
    for index, (path, entry) in enumerate(originals.items()):
        truncated_entry = entry[: len(entry) // 2]
        other_entry = entries[(index + 1) % len(entries)]
        corrupted[path] = [truncated_entry, other_entry, b""][index % 3]
    for path, stored in corrupted.items():
        path.write_bytes(stored)
    fit_user_family("damaged")
    # The special functions are still in memory, so their entries are not read again.
    assert sum(path.read_bytes() != stored for path, stored in corrupted.items()) > len(corrupted) / 2


@pytest.mark.slow
def test_full_disk_does_not_fail_fit_or_corrupt_output(tmp_path, monkeypatch):
    import resource

    from thetahat.cli import main

    data = tmp_path / "data.csv"
    data.write_text("x,key\n" + "".join(f"{x},{row % 8}\n" for row, x in enumerate(X)))
    output = tmp_path / "fits.csv"
    output.write_text("old")
    command = ["fit", "exponential", str(data), "--column", "x", "--by", "key", "--output"]
    main([*command, str(tmp_path / "warm.csv")])
    fit_user_family("warm")
    monkeypatch.setenv("THETAHAT_CACHE", str(tmp_path / "cache"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
        try:
            fit_user_family("full")
            with pytest.raises(SystemExit, match="2"):
                main([*command, str(output)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in stderr.getvalue() and output.read_text() == "old"
    assert {path.name for path in tmp_path.rglob("*")} == {"data.csv", "fits.csv", "warm.csv", "cache"}


@pytest.mark.slow
def test_full_stdout_is_reported_without_traceback():
    command = [sys.executable, "-m", "thetahat", "fit", "exponential", "--dataset", "bearings"]
    with Path("/dev/full").open("w") as full_device:
        result = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True, timeout=280)
    assert result.returncode == 2 and "No space left" in result.stderr and "Traceback" not in result.stderr
