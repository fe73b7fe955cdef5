"""Check where a command's outputs may go."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from os.path import realpath, samestat
from pathlib import Path

from thetahat.core.errors import Error


def check_destinations(outputs: Iterable[str | Path | None], source: str | Path | None) -> None:
    """Reject output paths that cannot be written, or would overwrite the input or each other. None is skipped."""
    paths = [Path(output) for output in outputs if output is not None]
    for index, path in enumerate(paths):
        try:
            if problem := _find_problem(path, source, paths[:index]):
                raise Error(f"Cannot write {path}: {problem}.")
        except OSError as error:
            raise Error(f"Cannot write {path}: {error.strerror}.") from None


def _find_problem(output: Path, source: str | Path | None, other_outputs: list[Path]) -> str | None:
    target = Path(realpath(output))  # Path.resolve raises on a cycle of links.
    with suppress(FileNotFoundError, NotADirectoryError):
        target.stat()  # It raises for a name that the file system does not allow.
    if target.is_dir():
        return "it is a directory. Name a file"
    if not (output.parent.is_dir() and target.parent.is_dir()):
        return "there is no directory for it. Create the directory first"
    if any(_is_same_file(target, other) for other in other_outputs):
        return "it is named for two outputs. Give each its own file"
    if source and _is_same_file(target, source):
        return "it is the input. Choose another name"
    if source and source != "-" and Path(source).is_dir():
        ancestors = [*target.parents, *Path(realpath(output.parent), output.name).parents]
        is_inside = any(_is_same_file(directory, source) for directory in ancestors)
        if is_inside or (target.exists() and any(_is_same_file(target, file) for file in Path(source).rglob("*"))):
            return f"it is inside the input directory {source}. Choose a path outside it"
    return None


def _is_same_file(path: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return samestat(path.stat(), os.fstat(sys.stdin.fileno()) if other == "-" else Path(other).stat())
    return realpath(path) == realpath(other)  # One of them does not exist yet.
