"""Write a report's files, so that a failure or a rerun harms nothing that was there."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

from assumptio.errors import InputError, listing

_FORMATS = {
    ".html": "html",
    ".htm": "html",
    ".md": "md",
    ".markdown": "md",
    ".tex": "tex",
    ".json": "json",
}


def check_target(path: str | os.PathLike[str]) -> tuple[Path, str]:
    """Return where a report is to go and in which format, or refuse before any work is done."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in _FORMATS:
        raise InputError(
            f"A report's name must end in one of {listing(_FORMATS)}; got {target.name!r}"
        )
    if target.is_dir() or not target.resolve().parent.is_dir():
        raise InputError(
            f"Cannot write {str(target)!r}: it is a folder, or its folder does not exist."
        )
    return target, _FORMATS[target.suffix.lower()]


def _take_on(path: Path, model: os.stat_result) -> None:
    """Give a file the group, the owner and the permissions of another, as far as we may."""
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, model.st_gid)
            os.chown(path, model.st_uid, -1)
    mode = stat.S_IMODE(model.st_mode)
    path.chmod(mode if path.stat().st_gid == model.st_gid else mode & ~stat.S_IRWXG)


def make_figure_folder(folder: Path, report: Path) -> None:
    """Make the folder for a report's figures, closed to those who cannot read the report."""
    readers = report.stat().st_mode & 0o044 if report.exists() else 0o044
    closed = (0 if readers & 0o040 else 0o070) | (0 if readers & 0o004 else 0o007)
    folder.mkdir(mode=0o777 & ~closed, exist_ok=True)


def replace_file(target: Path, content: bytes) -> None:
    """Write beside the target and then rename, so that it is never left half written.

    A link is followed, and a file that exists keeps its owner and permissions.
    """
    target = target.resolve()
    old = target.stat() if target.exists() else None
    if old is not None and not os.access(target, os.W_OK):
        raise InputError(f"{str(target)!r} is read-only; save the report under another name.")
    # A private file's draft must be private from its first byte.
    mode = 0o666 if old is None else 0o600
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(content)
        if old is not None:
            _take_on(draft, old)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
