"""Atomic writing of output files."""

import errno
import os

import pytest

import thetahat as th
from thetahat.core.files import write_atomically


def test_unwritable_path_raises_error_with_cause(tmp_path):
    with pytest.raises(th.Error, match="there is no directory"):
        write_atomically(tmp_path / "absent" / "fit.html", b"new")
    with pytest.raises(th.Error, match="Cannot write"):
        write_atomically(tmp_path, b"new")
    assert not list(tmp_path.iterdir())


def test_failed_write_keeps_existing_file_and_removes_temporary_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "fit.html"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(th.Error, match="No space left"):
        write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


@pytest.mark.skipif(os.name != "posix", reason="Needs POSIX symbolic links and file modes.")
def test_write_follows_symbolic_link_and_preserves_mode(tmp_path):
    path = tmp_path / "fit.html"
    path.touch(0o600)
    link = tmp_path / "latest.html"
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600
