"""Data with one row for each unit, or for each cell of a table or a population."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import Column, read_column
from assumptio.data.files import File
from assumptio.data.table import Table
from assumptio.errors import InputError, listing, suggestion
from assumptio.language.declaration import check_choice, check_name, check_names
from assumptio_solvers.arrays import Integers
from assumptio_solvers.sampling import Sampling


def _snapshot(frame: Any) -> pd.DataFrame:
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

    def convert(series: Any) -> Any:
        if series.dtype.is_numeric():
            return series.cast(nw.Float64).to_numpy() if series.null_count() else series.to_numpy()
        if series.dtype == nw.Enum:
            return pd.Categorical(series.to_list(), series.dtype.categories, ordered=True)
        return pd.Series(series.to_list())

    return pd.DataFrame({name: convert(other[name]) for name in other.columns})


class Data:
    """A sample: a pandas or polars frame, or a path, and the columns that describe its design.

    ``counts`` says how many units share a row, ``weights`` holds sampling weights, ``cluster``
    labels groups that were sampled together, and ``sets`` labels matched sets, with ``unit``
    to identify any that they reuse. Text and categorical columns are factors. The frame itself is
    never changed. A file may be CSV, TSV, Excel, Stata, SPSS or Parquet; ``decimal`` and ``sheet``
    are needed only where an error says that it is ambiguous.

    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> round(study.bounds().lower, 9)
    0.3
    """

    exact = False

    def __init__(
        self,
        source: Any,
        *,
        counts: str | None = None,
        weights: str | None = None,
        cluster: str | Sequence[str] | None = None,
        sets: str | None = None,
        unit: str | None = None,
        factors: str | Iterable[str] = (),
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> None:
        self._source: File | pd.DataFrame
        if isinstance(source, str | os.PathLike):
            check_choice("decimal", decimal, (None, ".", ","))
            self._source = File(Path(source).expanduser(), decimal, sheet)
        elif decimal is not None or sheet is not None:
            raise InputError("decimal= and sheet= describe a file; a frame needs neither.")
        else:
            self._source = _snapshot(source)
        self.factors = check_names("factors (columns)", factors)
        clusters = () if cluster is None else check_names("cluster (a column)", cluster)
        if cluster is not None and len(clusters) not in (1, 2):
            raise InputError(f"cluster= takes one column or two; got {list(clusters)}.")
        given = {
            "counts": counts,
            "weights": weights,
            **dict(zip(("cluster", "second_cluster"), clusters, strict=False)),
            "sets": sets,
            "unit": unit,
        }
        if unit is not None and sets is None:
            raise InputError("unit= identifies units that matched sets reuse; give sets= too.")
        self.roles = {
            role: check_name(f"{role} (a column)", name)
            for role, name in given.items()
            if name is not None
        }
        self._read: dict[tuple[str, ...], pd.DataFrame] = {}
        self._recent: dict[tuple[str, ...], Table] = {}

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return the columns ``names`` and those of the design. Do not change the result."""
        wanted = tuple(dict.fromkeys([*names, *self.roles.values(), *self.factors]))
        whole = self._source
        if isinstance(whole, File):
            covering = (frame for key, frame in self._read.items() if set(wanted) <= set(key))
            if (whole := next(covering, None)) is None:
                whole = self._read[wanted] = self._source.read(wanted)
        labels = [str(label) for label in whole.columns]
        for name in wanted:
            if name not in labels:
                raise InputError(
                    f"{name!r} is not a column of the data. {suggestion(name, labels)} "
                    "A node that was not measured needs the tag [latent]."
                )
            if labels.count(name) > 1:
                raise InputError(
                    f"The data have several columns named {name!r}; rename or drop one."
                )
        if whole.empty:
            raise InputError("The data have no rows.")
        return whole.iloc[:, [labels.index(name) for name in wanted]].set_axis(wanted, axis=1)

    def encode(self, name: str, series: pd.Series) -> Column:
        """Check one column of :meth:`frame`, and encode it as its owner declared."""
        return read_column(name, series, factor=name in self.factors)

    def substituted(self, names: Sequence[str], target: str, source: str) -> "Data":
        """Return the columns ``names`` under the same design, with ``source`` in ``target``'s place."""
        frame = self.frame([*names, source])
        other = Data(frame.assign(**{target: frame[source]}))
        other.exact = self.exact
        other.roles = self.roles
        other.factors = tuple(name for name in self.factors if name != target and name in frame)
        if source in self.factors:
            other.factors += (target,)
        return other

    @property
    def _notes(self) -> tuple[str, ...]:
        """How a file was read."""
        return tuple(
            dict.fromkeys(n for f in self._read.values() for n in f.attrs.get("notes", ()))
        )

    def _role(self, frame: pd.DataFrame, role: str) -> Column | None:
        if role not in self.roles:
            return None
        name = self.roles[role]
        column = read_column(name, frame[name], labels_only=role not in ("counts", "weights"))
        if column.missing.any():
            raise InputError(
                f"The {role} column {name!r} has missing values; fill or drop those rows."
            )
        return column

    def _cluster_codes(self, frame: pd.DataFrame, role: str) -> Integers | None:
        if (cluster := self._role(frame, role)) is None:
            return None
        if len(cluster.seen) < 2:
            raise InputError(f"{cluster.name!r} has one cluster; errors need two or more.")
        return cluster.values.astype(np.int64)

    def table(self, names: Sequence[str]) -> Table:
        """Return checked columns, missing values kept, without the rows that have no mass."""
        if (table := self._recent.get(key := tuple(names))) is None:
            table = self._table(names)  # a lattice asks for the same few, for every subset
            self._recent = dict([*list(self._recent.items())[-2:], (key, table)])
        return table

    def _table(self, names: Sequence[str]) -> Table:
        frame = self.frame(names)
        masses = {}
        for role in ("counts", "weights"):
            if (column := self._role(frame, role)) is not None:
                masses[role] = values = column.numbers()
                if values.min() < 0 or values.max() == 0:
                    raise InputError(f"{column.name!r} must not be negative, nor zero throughout.")
                if role == "counts" and (values != np.round(values)).any():
                    raise InputError(
                        f"The counts in {column.name!r} must be whole numbers. For sampling weights "
                        "use weights=, and for probabilities use Population."
                    )
        sampling = Sampling(
            len(frame),
            counts=masses.get("counts"),
            weights=masses.get("weights"),
            cluster=self._cluster_codes(frame, "cluster"),
            second_cluster=self._cluster_codes(frame, "second_cluster"),
            exact=self.exact,
        )
        sets = self._role(frame, "sets")
        columns = {name: self.encode(name, frame[name]) for name in names}
        table = Table(columns, sampling, np.arange(len(frame)), sets, self._notes)
        return table.take(sampling.mass > 0) if masses else table

    def __repr__(self) -> str:
        source = self._source
        shown = repr(str(source.path)) if isinstance(source, File) else f"<{len(source):,} rows>"
        options: dict[str, object] = dict(self.roles)
        if "second_cluster" in options:
            options["cluster"] = (options["cluster"], options.pop("second_cluster"))
        if self.factors:
            options["factors"] = self.factors
        roles = "".join(f", {option}={value!r}" for option, value in options.items())
        return f"{type(self).__name__}({shown}{roles})"


class Population(Data):
    """An exact distribution: one row for each cell, with its ``probability``. It has no noise.

    It may hold latent variables too, for evaluating a bias against a known truth.

    >>> cells = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "p": [0.42, 0.18, 0.16, 0.24]})
    >>> data = asm.Population(cells, probability="p")
    >>> asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=data).bounds().pieces
    ((-0.34, 0.66),)
    """

    exact = True

    def __init__(self, frame: Any, probability: str = "probability") -> None:
        super().__init__(frame, weights=probability)

    def table(self, names: Sequence[str]) -> Table:
        table = super().table(names)
        if abs((total := table.sampling.mass.sum()) - 1) > 1e-6:
            raise InputError(
                f"The probabilities in {listing(self.roles.values())} add up to {total:g}, not 1. "
                "For a table of counts use Data(frame, counts=...)."
            )
        return table

    def __repr__(self) -> str:
        return super().__repr__().replace(", weights=", ", probability=")
