"""Read a data file of any kind, as its name ends."""

from pathlib import Path

from assumptio.data import archives
from assumptio.data.contents import Contents, Request
from assumptio.data.delimited import read_text
from assumptio.data.typed_files import read_feather, read_parquet, read_r, read_statistical
from assumptio.data.workbooks import read_workbook
from assumptio.errors import InputError, suggestion

_READERS = {
    suffix: reader
    for reader, suffixes in (
        (read_text, (".csv", ".tsv", ".tab", ".txt", ".dat", ".psv", ".data", "")),
        (read_workbook, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
        (read_statistical, (".dta", ".sav", ".zsav", ".xpt", ".sas7bdat")),
        (read_r, (".rds", ".rda", ".rdata")),
        (read_parquet, (".parquet", ".pq")),
        (read_feather, (".feather", ".arrow")),
    )
    for suffix in suffixes
}
_USUAL = ".csv, .xlsx, .dta, .sav, .xpt, .rds or .parquet"


def _unpacked(path: Path, request: Request) -> tuple[str, bytes]:
    """Return the name and the bytes of the data, out of any archive."""
    name = path.name
    content = path.read_bytes()
    if path.suffix.lower() == ".zip":
        name, content = archives.unpack_zip(content, name, _READERS, request.sheet)
    elif path.suffix.lower() in archives.STREAM_SUFFIXES:
        name = path.stem
    if archives.is_stream(content):  # R compresses its files, and a browser may unpack a .gz
        content = archives.unpack_stream(content, path.name)
    return name, content


def read_file(path: Path, request: Request) -> Contents:
    """Return the columns that ``request`` asks for."""
    if not path.is_file():
        near = [each.name for each in path.parent.glob("*.*")] if path.parent.is_dir() else []
        raise InputError(
            f"There is no file at {str(path)!r}. {suggestion(path.name, near) if near else ''}"
        )
    archives.check_size(path.stat().st_size, path.name)
    suffix = path.suffix.lower()
    try:
        name, content = _unpacked(path, request)
        suffix = Path(name).suffix.lower()
        if suffix not in _READERS:
            raise InputError(f"Cannot read {name}; save it as {_USUAL}.")
        if not content:
            raise InputError(f"{name} is empty; save the data again.")
        return _READERS[suffix](content, name, request)
    except (InputError, MemoryError):
        raise
    except ImportError as error:
        raise InputError(
            f"Reading {suffix} files needs the 'files' extra of assumptio ({error})."
        ) from None
    except Exception as error:  # each library has errors of its own
        undecoded = isinstance(error, UnicodeError) or "encoding" in str(error)
        remedy = "Give Data(path, encoding=...)" if undecoded else "Save it again"
        raise InputError(
            f"{path.name} cannot be read as a {suffix} file: {str(error).rstrip('.')}. {remedy}, "
            "or load it yourself and pass the frame."
        ) from error
