"""Copy a frame of any library into pandas, with the types that its owner gave it."""

from typing import Any

import pandas as pd

from assumptio.errors import InputError


def _categorical(series: Any, categories: Any, ordered: bool) -> pd.Series:
    values = pd.Series(series.to_list(), dtype=object)
    return pd.Series(pd.Categorical(values, categories, ordered=ordered))


def _series(series: Any) -> pd.Series:
    """Convert one column of narwhals."""
    import narwhals as nw

    if series.dtype.is_integer() and series.null_count():  # as floats, long codes would merge
        whole = pd.array(series.fill_null(0).to_numpy())
        return pd.Series(whole).mask(series.is_null().to_numpy())
    if series.dtype.is_numeric():
        return pd.Series(series.to_numpy(), copy=True)
    if series.dtype == nw.Enum:
        return _categorical(series, series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        if series.implementation.is_pyarrow():  # it may be ordered, which narwhals does not say
            return series.to_native().to_pandas()
        return _categorical(series, None, ordered=False)
    return pd.Series(series.to_list())


def snapshot(frame: Any) -> pd.DataFrame:
    """Copy a frame, so that later edits on either side do not reach the other."""
    if isinstance(frame, pd.DataFrame):
        return frame.copy(deep=int(pd.__version__.split(".")[0]) < 3)  # 3 copies on write
    import narwhals as nw

    other = nw.from_native(frame, pass_through=True)
    other = other.collect() if isinstance(other, nw.LazyFrame) else other
    if not isinstance(other, nw.DataFrame):
        raise InputError(
            f"data must be a pandas or polars frame, or a path; got {type(frame).__name__}"
        )
    return pd.DataFrame({name: _series(other[name]) for name in other.columns})


def from_arrow(table: Any) -> pd.DataFrame:
    """Convert an Arrow table. Any index that pandas stored in it becomes a column."""
    about = table.schema.pandas_metadata or {}
    frame = table.replace_schema_metadata().to_pandas(integer_object_nulls=True)
    for index in about.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] and index["name"] not in frame:
            frame[index["name"]] = range(index["start"], index["stop"], index["step"])
    return frame
