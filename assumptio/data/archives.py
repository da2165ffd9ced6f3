"""Unpack compressed data, and refuse what would not fit before it is held in memory."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Collection
from pathlib import PurePosixPath

from assumptio.errors import InputError, listing

MAX_BYTES = 4 * 2**30
STREAM_SUFFIXES = (".gz", ".bz2", ".xz")
_HELD = 2**27  # no more is held of a stream until its whole size is known
_BLOCK = 2**22
_STREAMS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}


def check_size(size: int, source: str) -> None:
    """Refuse data that take more than the limit once unpacked."""
    if size > MAX_BYTES:
        raise InputError(
            f"{source} holds over {MAX_BYTES / 2**30:g} GB once unpacked, which is the limit for a "
            "file. Load the columns that you need into a frame, and pass that."
        )


def is_stream(content: bytes) -> bool:
    """Whether these bytes are compressed by gzip, bzip2 or xz."""
    return content.startswith(tuple(_STREAMS))


def unpack_stream(content: bytes, source: str) -> bytes:
    """Undo gzip, bzip2 or xz. Their own record of the size is absent or wraps, so it is counted."""
    opener = next(opener for magic, opener in _STREAMS.items() if content.startswith(magic))
    with opener(io.BytesIO(content), "rb") as stream:  # type: ignore[operator]
        unpacked: bytes = stream.read(min(_HELD, MAX_BYTES + 1))
        size = len(unpacked)
        check_size(size, source)
        while block := stream.read(_BLOCK):
            size += len(block)
            check_size(size, source)
        if size > len(unpacked):
            stream.seek(0)
            unpacked = stream.read()
    return unpacked


def check_zip(content: bytes, source: str) -> None:
    """Refuse a zip archive, such as a workbook, whose members together pass the limit."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), source)


def unpack_zip(
    content: bytes, source: str, suffixes: Collection[str], chosen: str | None
) -> tuple[str, bytes]:
    """Return the name and the bytes of the data file in a zip archive."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {}
        for member in archive.infolist():
            path = PurePosixPath(member.filename)
            aside = path.name.lower().startswith((".", "readme", "license", "codebook"))
            if path.suffix.lower() in suffixes and not aside and not member.is_dir():
                members[member.filename] = member
        if not members:
            raise InputError(
                f"{source} holds no data file that can be read, only {listing(archive.namelist())}. "
                "Unpack it, and save the data as CSV."
            )
        if len(members) > 1 and chosen not in members:
            raise InputError(
                f"{source} holds the files {listing(members)}; pick one with Data(path, sheet=...)."
            )
        member = members.get(chosen or "") or next(iter(members.values()))
        check_size(member.file_size, source)
        with archive.open(member) as stream:
            return member.filename, stream.read(member.file_size + 1)
