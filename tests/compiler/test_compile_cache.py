"""The compile cache's keys, permissions and warnings, and Numba's settings."""

import ast
import importlib
import inspect
import os
import shutil
from pathlib import Path

import pytest
from numba.core import config
from subprocesses import run_python

import thetahat as th
from thetahat.compiler import cache, jit

PACKAGE_DIRECTORY = Path(th.__file__).parent
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("THETAHAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


SOURCES = {
    "first/constants.py": "FACTOR = 2.0\n",
    "second/helpers.py": """
from thetahat.compiler.jit import compile_inlined
from thetahat.first import (
    constants,  # A comment (with brackets).
)

@compile_inlined
def transform(x):
    return constants.FACTOR * x + 1
""",
    "third/callers.py": """
import numba
from thetahat.compiler.jit import compile_callback, compile_entry_point
from thetahat.second.helpers import transform

@compile_entry_point
def call_helper(x):
    return transform(x)

scope = {"__name__": __name__, "transform": transform}
exec("def kernel(x): return transform(x)", scope)
kernel = compile_callback(scope["kernel"], numba.float64(numba.float64), "key")
""",
}


@pytest.mark.slow
def test_edit_in_another_package_invalidates_compiled_code(tmp_path, cache_directory):
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "thetahat")
    for name, text in SOURCES.items():
        (package / name).parent.mkdir()
        (package / name).with_name("__init__.py").touch()
        (package / name).write_text(text)

    def run_after_edit(name, old, new):
        (package / name).write_text((package / name).read_text("utf-8").replace(old, new), "utf-8")
        program = (
            "from thetahat.third.callers import call_helper, kernel\n"
            "print(call_helper(10.0), kernel.ctypes(10.0), len(call_helper.stats.cache_hits) + kernel.cache_hits)"
        )
        return [float(value) for value in run_python(program, PYTHONPATH=str(tmp_path)).split()]

    assert run_after_edit("first/constants.py", "2.0", "3.0") == [31, 31, 0]
    assert run_after_edit("cli/__init__.py", "\n", "\n\n") == [31, 31, 2]
    assert run_after_edit("second/helpers.py", "+ 1", "+ 2") == [32, 32, 0]
    assert run_after_edit("first/constants.py", "3.0", "4.0") == [42, 42, 0]


def find_imported_files(path):
    """An independent reading of a file's imports, by Python's parser and import system."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules = [importlib.import_module(alias.name) for alias in node.names if alias.name.startswith("thetahat")]
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("thetahat"):
            parent = __import__(node.module, fromlist=[alias.name for alias in node.names])
            values = [getattr(parent, alias.name) for alias in node.names]
            modules = [value if inspect.ismodule(value) else parent for value in values]
        else:
            continue
        yield from (Path(module.__file__) for module in modules if module.__name__.startswith("thetahat"))


def test_dependencies_include_every_import():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        assert set(find_imported_files(path)) <= cache.find_dependencies(path), path


def test_compiled_modules_do_not_depend_on_user_interface():
    paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if f"from {jit.__name__} " in path.read_text("utf-8")]
    dependencies = set().union(*map(cache.find_dependencies, paths))
    packages = {path.relative_to(PACKAGE_DIRECTORY).parts[0] for path in dependencies}
    assert "core" in packages and not packages & {"api", "cli"}


def add_one(x):
    return x + 1


@pytest.mark.parametrize(
    ("name", "value", "expected_hits"),
    [
        ("OPT", type(config.OPT)(0), 0),
        ("OPT", type(config.OPT)("max"), 0),
        ("LOOP_VECTORIZE", 0, 0),
        ("SLP_VECTORIZE", 1, 0),
        ("BOUNDSCHECK", 1, 0),
        ("DEBUGINFO_DEFAULT", 1, 0),
        ("NUMBA_DEFAULT_NUM_THREADS", 999, 1),
        ("DISABLE_JIT", 1, 1),
    ],
)
def test_key_depends_on_compiler_settings(name, value, expected_hits, cache_directory, monkeypatch):
    assert jit.compile_entry_point(add_one)(1.0) == 2
    monkeypatch.setattr(config, name, value)
    compiled = jit.compile_entry_point(add_one)
    assert compiled(1.0) == 2
    assert len(compiled.stats.cache_hits) == expected_hits


@pytest.mark.slow
def test_fit_with_jit_disabled(cache_directory):
    program = (
        "import numba, thetahat as th\n"
        "print(th.fit('exponential', [1, 2, 5], event=[1, 1, 0]).params['rate'], type(numba.njit(lambda: 0)).__name__)"
    )
    rate, user_function_type = run_python(program, NUMBA_DISABLE_JIT="1").split()
    assert float(rate) == pytest.approx(2 / 8)
    assert user_function_type == "function"


def assert_one_warning(caplog, directory, reason):
    [message] = caplog.messages
    assert str(directory) in message and "THETAHAT_CACHE" in message and reason in message


def test_unwritable_directory_is_reported_once(cache_directory, caplog):
    cache_directory.touch()
    for key in ("first", "second"):
        cache.write(key, b"code")
        assert cache.read(key) is None
    assert_one_warning(caplog, cache_directory, "cannot be written")


@posix_only
@pytest.mark.parametrize(("name", "mode"), [("", 0o770), ("", 0o707), ("", 0o1777), ("key", 0o664), ("key", 0o646)])
def test_entry_writable_by_others_is_not_loaded(name, mode, cache_directory, caplog):
    cache.write("key", b"code")
    (cache_directory / name).chmod(mode)
    assert cache.read("key") is cache.read("key") is None
    cache.write("key", b"new code")
    assert cache.read("key") == (b"new code" if name else None)
    assert_one_warning(caplog, cache_directory, "writable by")


@posix_only
@pytest.mark.parametrize("name", ["", "key"])
def test_entry_of_another_user_is_not_loaded(name, cache_directory, caplog, monkeypatch):
    cache.write("key", b"code")
    if os.geteuid() == 0:
        os.chown(cache_directory / name, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache.read("key") is None
    assert_one_warning(caplog, cache_directory, "another user")


@posix_only
def test_permissive_umask_does_not_disable_cache(cache_directory, caplog):
    previous_umask = os.umask(0)
    try:
        cache.write("key", b"code")
    finally:
        os.umask(previous_umask)
    assert cache.read("key") == b"code"
    assert not caplog.messages


def test_corrupt_entry_is_cache_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("THETAHAT_CACHE", str(tmp_path))
    cache.write("key", b"machine code")
    assert cache.read("key") == b"machine code"
    original = (tmp_path / "key").read_bytes()
    for corrupt in (b"", original[:-1], original[:-1] + b"?"):
        (tmp_path / "key").write_bytes(corrupt)
        assert cache.read("key") is None


def test_unwritable_cache_does_not_raise(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("THETAHAT_CACHE", str(tmp_path / "file" / "cache"))
    cache.write("key", b"machine code")
    assert cache.read("key") is None
