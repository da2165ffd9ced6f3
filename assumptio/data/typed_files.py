"""Read files whose columns have types of their own: Stata, SPSS, SAS, R, Parquet and Feather.

Every row is kept. Labelled values keep their codes, since the labels would sort in another order.
"""

import io
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.archives import check_size, is_stream
from assumptio.data.contents import Contents, Request
from assumptio.data.frames import from_arrow
from assumptio.data.headers import locate, only_one
from assumptio.errors import InputError, listing, suggestion

_CELL_BYTES = 8
_READSTAT = {".dta": "dta", ".sav": "sav", ".zsav": "sav", ".xpt": "xport", ".sas7bdat": "sas7bdat"}


def _own_names(header: list[Any], source: str, request: Request) -> dict[str, Any]:
    """Return the file's own name for each column that is asked for."""
    return {name: header[at] for name, at in locate(header, source, request).items()}


def _contents(
    frame: pd.DataFrame,
    own: Mapping[str, Any],
    source: str,
    labels: Mapping[Any, Mapping[Any, str]] | None = None,
) -> Contents:
    """Name the columns as asked. One with three or more codes, all labelled, becomes a factor."""
    columns = {name: frame[key].reset_index(drop=True) for name, key in own.items()}
    value_labels = {}
    factors = []
    for name, key in own.items():
        words = (labels or {}).get(key, {})
        words = {float(code): word for code, word in words.items() if not isinstance(code, str)}
        if not words:
            continue
        value_labels[name] = words
        codes = set(columns[name].dropna().unique())
        if len(codes) > 2 and codes <= set(words):
            columns[name] = columns[name].astype("category")
            factors.append(name)
    notes = [f"{listing(factors)} in {source}: read as factors."] if factors else []
    return Contents(pd.DataFrame(columns), tuple(notes), value_labels)


def read_statistical(content: bytes, source: str, request: Request) -> Contents:
    """Read a Stata, SPSS or SAS file. Declared missing codes become missing."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{_READSTAT[Path(source).suffix.lower()]}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        path.write_bytes(content)
        _, about = read(str(path), metadataonly=True, encoding=request.encoding)
        file_names = _own_names(about.column_names, source, request)
        check_size((about.number_rows or 0) * len(file_names) * _CELL_BYTES, source)
        options = {"usecols": list(file_names.values()), "encoding": request.encoding}
        try:
            frame, about = read(str(path), **options)
        except (OverflowError, ValueError):  # a date beyond the calendar
            frame, about = read(str(path), disable_datetime_conversion=True, **options)
    return _contents(frame, file_names, source, about.variable_value_labels)


def _from_arrow(table: Any, own: Mapping[str, str], source: str) -> Contents:
    """Convert a table, with the categoricals that pandas noted but Parquet cannot hold."""
    frame = from_arrow(table)
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical" and column["field_name"] in frame:
            frame[column["field_name"]] = frame[column["field_name"]].astype("category")
    return _contents(frame, own, source)


def _arrow_names(schema: Any) -> list[str]:
    """Return the stored columns, and a named index that pandas stored as a range."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", ())
    ranges = [each["name"] for each in indexes if isinstance(each, dict) and each["name"]]
    return [*schema.names, *(name for name in ranges if name not in schema.names)]


def read_parquet(content: bytes, source: str, request: Request) -> Contents:
    """Read a Parquet file. An index is a column like any other."""
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    file_names = _own_names(_arrow_names(file.schema_arrow), source, request)
    about = file.metadata
    groups = [about.row_group(at) for at in range(about.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    stored = sum(
        c.total_uncompressed_size for c in chunks if c.path_in_schema in file_names.values()
    )
    check_size(max(stored, about.num_rows * len(file_names) * _CELL_BYTES), source)
    table = file.read(
        columns=[key for key in file_names.values() if key in file.schema_arrow.names]
    )
    return _from_arrow(table, file_names, source)


def read_feather(content: bytes, source: str, request: Request) -> Contents:
    """Read a Feather file, a batch at a time, since it does not record its unpacked size."""
    import pyarrow as pa

    schema = pa.ipc.open_file(content).schema
    file_names = _own_names(_arrow_names(schema), source, request)
    fields = [at for at, key in enumerate(schema.names) if key in file_names.values()]
    file = pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(included_fields=fields))
    check_size(sum(file.get_batch(at).nbytes for at in range(file.num_record_batches)), source)
    return _from_arrow(file.read_all(), file_names, source)


class _Labelled:
    """A vector with value labels, as R's haven package stores it."""

    def __init__(self, values: Any, attributes: Mapping[str, Any]) -> None:
        self.values = pd.Series(_numbers(values))
        missing = self.values.isin(np.asarray(attributes.get("na_values", ())))
        if "na_range" in attributes:
            missing |= self.values.between(*np.asarray(attributes["na_range"]))
        self.values = self.values.mask(missing)
        labels = attributes.get("labels")
        words = next(iter(getattr(labels, "coords", {}).values()), ())
        codes = np.asarray(labels).tolist() if len(words) else ()
        self.labels = dict(zip(codes, map(str, np.asarray(words)), strict=True))


def _numbers(values: Any) -> Any:
    masked = np.ma.isMaskedArray(values)
    return np.ma.filled(values.astype(float), np.nan) if masked else np.array(values)


def _r_objects(content: bytes, source: str, encoding: str | None) -> dict[str, Any]:
    """Return each data frame in an R file, with the value labels of its columns."""
    from rdata import conversion, parser

    def data_frame(columns: Mapping[str, Any], attributes: Mapping[str, Any]) -> Contents:
        labelled = {str(key): v for key, v in columns.items() if isinstance(v, _Labelled)}
        # A matrix or a frame within a frame can be no variable of a study.
        plain = {
            str(key): labelled[key].values.to_numpy() if key in labelled else values
            for key, values in columns.items()
            if key in labelled or np.ndim(values) == 1 or np.shape(values)[1:] == (1,)
        }
        plain = {k: np.ravel(v) if np.ndim(v) == 2 else v for k, v in plain.items()}
        frame = conversion.dataframe_constructor(plain, attributes)
        return Contents(frame, value_labels={key: v.labels for key, v in labelled.items()})

    def long_integers(values: Any, _: Mapping[str, Any]) -> Any:
        whole = np.asarray(values, dtype=float).view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)

    constructors: Any = {
        **conversion.DEFAULT_CLASS_MAP,
        "data.frame": data_frame,
        "haven_labelled": _Labelled,
        "integer64": long_integers,
        "Date": lambda days, _: pd.to_datetime(_numbers(days), unit="D", errors="coerce"),
        "POSIXct": lambda seconds, _: pd.to_datetime(_numbers(seconds), unit="s", errors="coerce"),
    }
    if is_stream(content):
        raise InputError(f"{source} is compressed twice; unpack it once, and pass that file.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of classes such as a tibble's, which need no converter
        parsed = parser.parse_data(content)
        found = conversion.convert(parsed, constructors, default_encoding=encoding)
    objects = found if isinstance(found, dict) else {source: found}
    return {str(name): each for name, each in objects.items() if isinstance(each, Contents)}


def read_r(content: bytes, source: str, request: Request) -> Contents:
    """Read the data frame, in an .rds or .rda file, that has the study's columns."""
    frames = _r_objects(content, source, request.encoding)
    if not frames:
        raise InputError(f"{source} holds no data frame; save one from R with saveRDS().")
    if request.sheet is not None and len(frames) > 1:
        if request.sheet not in frames:
            raise InputError(
                f"{source} has no data frame {request.sheet!r}. {suggestion(request.sheet, frames)}"
            )
        frames = {request.sheet: frames[request.sheet]}
    headers = {name: list(each.frame.columns) for name, each in frames.items()}
    chosen = only_one(headers, "data frames", source, request)
    file_names = _own_names(headers[chosen], source, request)
    return _contents(frames[chosen].frame, file_names, source, frames[chosen].value_labels)
