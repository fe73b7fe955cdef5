"""A file's bytes: memory-mapped so that a large file is not copied, or decompressed up to a size limit."""

import bz2
import codecs
import gzip
import io
import lzma
import mmap
import re
import sys
import zlib
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from thetahat.core.errors import DataError

MAX_BYTES = 2 * 10**9
XLS_SIGNATURE, ZIP_SIGNATURE = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"
# zipfile raises RuntimeError for a password or an unknown compression, and ValueError for a bad offset.
DECOMPRESSION_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)
_OPENERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_OPENERS[rb"\(\xb5/\xfd"] = lambda file: import_module("pyarrow").input_stream(file, "zstd")
_BLOCK_BYTES = 2**18  # Small enough to stay in the processor's cache.


class Content(NamedTuple):
    data: bytes | mmap.mmap
    path: Path | None = None  # A file with the same bytes, which Polars reads without a copy.

    def contains(self, pattern: bytes, start: int = 0) -> bool:
        return self.data.find(pattern, start) >= 0

    def count_matches(self, pattern: bytes, start: int = 0) -> int:
        """How often a short pattern occurs, overlaps included."""
        total = 0
        for offset in range(start, len(self.data), _BLOCK_BYTES):
            block = np.frombuffer(self.data[offset : offset + _BLOCK_BYTES + len(pattern) - 1], np.uint8)
            size = max(len(block) - len(pattern) + 1, 0)
            matches = (block[index : index + size] == byte for index, byte in enumerate(pattern))
            total += int(np.count_nonzero(reduce(np.logical_and, matches)))
        return total


def open_content(source: str) -> Content:
    """Open the file at a path, or standard input for "-"."""
    if source == "-":
        return Content(sys.stdin.buffer.read())
    with (path := Path(source)).open("rb") as file:
        if path.is_file() and path.stat().st_size > _BLOCK_BYTES:
            return Content(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path.resolve())
        return Content(file.read())


def decode(content: Content, encoding: str | None) -> tuple[Content, str | None]:
    """Convert to UTF-8 with LF or CRLF line endings. Also return the encoding if it had to be assumed."""
    if encoding:
        try:
            text, original_encoding = content.data[:].decode(encoding), None
        except (LookupError, UnicodeError) as error:
            raise DataError(f"The file cannot be decoded with --encoding {encoding}: {error}.") from None
    elif _is_utf8(content):
        return content, None
    else:
        from bs4.dammit import UnicodeDammit

        decoded = UnicodeDammit(content.data[:], user_encodings=["utf-8", "cp1252", "latin-1"])
        text, original_encoding = decoded.unicode_markup or "", decoded.original_encoding
    data = text.encode(errors="replace").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return Content(data), original_encoding if original_encoding in ("cp1252", "latin-1") else None


def _is_utf8(content: Content) -> bool:
    """Whether the content is valid UTF-8 without bare carriage returns."""
    blocks = (content.data[offset : offset + _BLOCK_BYTES] for offset in range(0, len(content.data), _BLOCK_BYTES))
    with suppress(UnicodeDecodeError):
        all(codecs.iterdecode(blocks, "utf-8"))  # It yields no empty strings.
        return not content.contains(b"\r") or content.count_matches(b"\r") == content.count_matches(b"\r\n")
    return False


def decompress(content: Content, label: str) -> Content:
    """Return the content of a compressed file or of a zip archive's only file. Other content is unchanged."""
    try:
        for signature, open_stream in _OPENERS.items():
            if re.match(signature, content.data):
                stream, buffer = open_stream(io.BytesIO(content.data[:])), io.BytesIO()
                while buffer.write(stream.read(_BLOCK_BYTES)):
                    _check_size(buffer.tell())
                return Content(buffer.getvalue())
        members = read_members(content) if content.data[:4] == ZIP_SIGNATURE else {}
    except DECOMPRESSION_ERRORS as error:
        raise DataError(f"{label} cannot be decompressed: {error}.") from None
    return Content(members.popitem()[1]) if len(members) == 1 else content


def read_members(content: Content) -> dict[str, bytes]:
    """Decompress the files of a zip archive."""
    archive = ZipFile(io.BytesIO(content.data[:]))
    files = [file for file in archive.infolist() if not re.search("^__MACOSX/|/$", file.filename)]
    _check_size(sum(file.file_size for file in files))
    return {file.filename: archive.open(file).read(file.file_size + 1) for file in files}


def _check_size(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise DataError(f"it exceeds the limit of {MAX_BYTES / 1e9:g} GB")
