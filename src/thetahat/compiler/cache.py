"""The disk cache: checksummed entries, written atomically, with keys that hash the source. Any failure is a miss."""

import functools
import hashlib
import logging
import os
import re
import stat
import sys
import uuid
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PACKAGE_DIRECTORY = Path(sys.modules["thetahat"].__path__[0])
# Parsing every file with `ast` would slow start-up. Ruff ensures absolute imports, and one statement on each line.
_IMPORT = re.compile(r"\n *(?:from (thetahat[\w.]*) import (\([^)]*|.*)|import thetahat\b)")


def get_directory() -> Path:
    return Path(os.environ.get("THETAHAT_CACHE") or platformdirs.user_cache_dir("thetahat"))


def compute_key(*parts: object) -> str:
    """A cache key: the hash of the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def compute_source_hash(source: Path) -> str:
    """A hash of a source file or directory, and of every thetahat module that it imports, directly or indirectly."""
    return compute_key(*sorted(_scan_source(path)[0] for path in find_dependencies(source)))


def find_dependencies(source: Path) -> set[Path]:
    """The Python files of `source`, and the transitive closure of their imports within thetahat."""
    pending = list(source.rglob("*.py")) if source.is_dir() else [source]
    dependencies = set(pending)
    while pending:
        imported = _scan_source(pending.pop())[1] - dependencies
        dependencies |= imported
        pending += imported
    return dependencies


@functools.cache
def _scan_source(path: Path) -> tuple[str, frozenset[Path]]:
    """The hash of a file's name and text, and the files that it imports, including inside functions."""
    text = path.read_text("utf-8")
    imported: set[Path] = set()
    for module, names in _IMPORT.findall(re.sub("#.*", "", f"\n{text}")):
        # `import thetahat.a` binds the top-level package, through which every module is reachable.
        imported.update(_find_imported_files(module, names) if module else _PACKAGE_DIRECTORY.rglob("*.py"))
    return compute_key(path.name, text), frozenset(imported)


def _find_imported_files(module: str, names: str) -> list[Path]:
    """The files that `from module import names` gives access to. A name may be a submodule or a subpackage."""
    path = _PACKAGE_DIRECTORY.joinpath(*module.split(".")[1:])
    if (module_file := path.with_suffix(".py")).is_file():
        return [module_file]
    candidates = [path / "__init__.py"]
    for name in re.findall(r"\w+", names):
        candidates += [path / f"{name}.py", *(path / name).rglob("*.py")]
    return [candidate for candidate in candidates if candidate.is_file()]


def read(key: str) -> bytes | None:
    """The payload stored under `key`, or None if it is missing, corrupt or untrusted."""
    directory = get_directory()
    try:
        if not _verify_permissions(directory.stat(), directory, "it"):
            return None
        with (directory / key).open("rb") as file:
            if not _verify_permissions(os.fstat(file.fileno()), directory, "an entry"):
                return None
            contents = file.read()
    except OSError:
        return None
    checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return payload if checksum == _compute_checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    """Store `payload` under `key`. A failure is logged and not raised."""
    directory = get_directory()
    temporary_path = directory / f"{key}.{uuid.uuid4().hex}.part"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _verify_permissions(directory.stat(), directory, "it"):
            return
        try:
            temporary_path.touch(mode=0o644)  # Whatever the umask, only the owner may write an entry.
            temporary_path.write_bytes(_compute_checksum(key, payload) + payload)
            temporary_path.replace(directory / key)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        _warn_once(directory, f"cannot be written ({error.strerror}), so later runs will compile again")


def _verify_permissions(status: os.stat_result, directory: Path, subject: str) -> bool:
    """Whether only this user or root can write a file. Loading an entry executes it, so anything else is reported."""
    if sys.platform == "win32":
        return True
    if status.st_uid not in (os.geteuid(), 0):
        reason = "belongs to another user"
    elif status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        reason = "is writable by its group or by other users"
    else:
        return True
    _warn_once(directory, f"is not trusted: {subject} {reason}, so code is compiled instead of loaded")
    return False


@functools.cache
def _warn_once(directory: Path, problem: str) -> None:
    # Not `warnings.warn`, which would abort a fit where warnings are errors.
    logging.getLogger("thetahat").warning(
        "thetahat: the cache directory %s %s. Set THETAHAT_CACHE to a directory that you, and only you, can write.",
        directory,
        problem,
    )


def _compute_checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
