"""Atomic writing of output files."""

import os
import secrets
import shutil
from pathlib import Path

from thetahat.core.errors import Error


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file, or raise `Error` with the cause and leave any existing file unchanged."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)  # A pipe or a device must not be replaced by a file.
        else:
            _replace_file(Path(os.path.realpath(target)), data)
    except OSError as error:
        cause = f"there is no directory {target.parent}" if isinstance(error, FileNotFoundError) else error.strerror
        raise Error(f"Cannot write {target}: {cause or error}.") from error


def _replace_file(target: Path, data: bytes) -> None:
    # Only a rename within one file system is atomic, so the temporary file is in the target's directory.
    temporary_path = target.with_name(f".thetahat-{secrets.token_hex(8)}")
    try:
        with temporary_path.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
