"""Data with one row for each unit, or for each cell of a table or a population."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import Column, read_column
from assumptio.data.contents import Contents, Request
from assumptio.data.files import read_file
from assumptio.data.frames import snapshot
from assumptio.data.surveys import Replicates, SurveyColumns
from assumptio.data.table import Table
from assumptio.errors import InputError, listing, suggestion
from assumptio.language.declaration import check_choice, check_name, check_names
from assumptio_solvers.arrays import Integers
from assumptio_solvers.sampling import Sampling

_MASSES = ("counts", "weights")


class Data:
    """A sample, and the columns that describe its design.

    Text and categorical columns are labels, and numeric columns are numbers. The frame itself is
    never changed.

    Parameters
    ----------
    source : frame or path
        A pandas, polars or Arrow frame, or a file: delimited text, a workbook, Stata, SPSS, SAS, R,
        Parquet or Feather, which may be compressed.
    counts : str, optional
        The column that says how many units share a row.
    weights : str, optional
        The column of sampling weights.
    cluster : str or pair of str, optional
        The column that labels groups sampled together, or two for two-way clustering.
    strata : str, optional
        The column that labels a survey's strata. ``cluster`` then labels the primary sampling
        units (PSUs) within each; without it, each row is one.
    fpc : str, optional
        The column that gives the number of PSUs in each stratum's population, or the share of
        them that was sampled. It suits questions about that finite population alone.
    lonely : {"adjust", "average", "certainty"}, optional
        What a stratum with one PSU adds to a variance. By default it is refused.
    replicates : Replicates, optional
        A survey's replicate weights, in place of its strata and PSUs.
    imputation : str, optional
        The column that numbers stacked, completed data sets. Each is analysed by itself, and the
        results are pooled by Rubin's rules.
    sets : str, optional
        The column that labels matched sets.
    unit : str, optional
        The column that identifies units, in a panel or where matched sets reuse some.
    time : str, optional
        The column that gives each row's period. With ``unit``, it makes the data a panel.
    factors : str or iterable of str, optional
        Columns whose values are labels, whatever they look like.
    decimal : {".", ","}, optional
        A file's decimal mark, needed only where an error says that it is ambiguous.
    sheet : str, optional
        The sheet of a workbook, the data frame of an .rda file or the member of a zip archive,
        needed only where several could be meant.
    encoding : str, optional
        A file's encoding, if it is not UTF-8, UTF-16 or Windows-1252.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> round(study.bounds().lower, 9)
    0.3
    """

    exact = False
    #: How the rows were chosen from others, as sentences for a paper's methods.
    selection = ""
    survey: SurveyColumns | None = None

    def __init__(
        self,
        source: Any,
        *,
        counts: str | None = None,
        weights: str | None = None,
        cluster: str | Sequence[str] | None = None,
        strata: str | None = None,
        fpc: str | None = None,
        lonely: str | None = None,
        replicates: Replicates | None = None,
        imputation: str | None = None,
        sets: str | None = None,
        unit: str | None = None,
        time: str | None = None,
        factors: str | Iterable[str] = (),
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self._source: Path | pd.DataFrame
        self._request = Request(decimal=decimal, sheet=sheet, encoding=encoding)
        if isinstance(source, str | os.PathLike):
            check_choice("decimal", decimal, (None, ".", ","))
            self._source = Path(source).expanduser()
        elif self._request != Request():
            raise InputError(
                "decimal=, sheet= and encoding= describe a file; drop them for a frame."
            )
        else:
            self._source = snapshot(source)
        self.factors = check_names("factors (columns)", factors)
        clusters = () if cluster is None else check_names("cluster (a column)", cluster)
        if cluster is not None and len(clusters) not in (1, 2):
            raise InputError(f"cluster= takes one column or two; got {list(clusters)}.")
        given = {
            "counts": counts,
            "weights": weights,
            **dict(zip(("cluster", "second_cluster"), clusters, strict=False)),
            "strata": strata,
            "imputation": imputation,
            "sets": sets,
            "unit": unit,
            "time": time,
        }
        if unit is not None and sets is None and time is None:
            raise InputError(
                "unit= identifies units in a panel, or units that matched sets reuse; "
                "give time= or sets= too."
            )
        if imputation is not None and sets is not None:
            raise InputError(
                "Tests in matched sets have no standard errors to pool, so sets= cannot be used "
                "with imputation=. Use a method that adjusts for the covariates, such as MSM()."
            )
        self.roles = {
            role: check_name(f"{role} (a column)", name)
            for role, name in given.items()
            if name is not None
        }
        self.survey = SurveyColumns.checked(self.roles, fpc, lonely, replicates)
        self._read: dict[tuple[str, ...], Contents] = {}
        self.value_labels: dict[str, Mapping[float, str]] = {}
        self._recent: dict[tuple[str, ...], Table] = {}

    @property
    def identifiers(self) -> frozenset[str]:
        """The design's columns that label groups or units."""
        numeric = (*_MASSES, "time")
        return frozenset(name for role, name in self.roles.items() if role not in numeric)

    def _contents(self, path: Path, names: tuple[str, ...]) -> Contents:
        """Read a file's columns, unless an earlier reading has them all."""
        for known, contents in list(self._read.items()):
            if set(names) <= set(known):
                return contents
        labels = self.identifiers.union(self.factors)
        contents = read_file(path, replace(self._request, names=names, labels=labels))
        self.value_labels.update(contents.value_labels)
        self._read[names] = contents
        return contents

    def columns(self, names: Sequence[str]) -> dict[str, pd.Series]:
        """Return the columns ``names`` and those of the design. Do not change them."""
        design = [*self.roles.values(), *(self.survey.numeric if self.survey else ())]
        wanted = tuple(dict.fromkeys([*names, *design, *self.factors]))
        whole = self._source
        if isinstance(whole, Path):
            whole = self._contents(whole, wanted).frame
        own = list(whole.columns)
        labels = [str(label) for label in own]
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
        return {name: whole[own[labels.index(name)]] for name in wanted}

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """Return :meth:`columns` as a frame."""
        columns = self.columns(names)
        index = next((series.index for series in columns.values()), None)
        arrays = {name: series.array for name, series in columns.items()}
        return pd.DataFrame(arrays, index=index, copy=False)

    def encode(self, name: str, series: pd.Series) -> Column:
        """Check one column of :meth:`frame`, and encode it as its owner declared."""
        labelled = name in self.identifiers and not pd.api.types.is_numeric_dtype(series)
        column = read_column(name, series, factor=labelled or name in self.factors)
        return replace(column, value_labels=self.value_labels.get(name, {}))

    def substituted(self, names: Sequence[str], target: str, source: str) -> "Data":
        """Return the columns ``names`` under the same design, with ``source`` in ``target``'s place."""
        frame = self.frame([*names, source])
        other = Data(frame.assign(**{target: frame[source]}))
        other.exact = self.exact
        other.roles = self.roles
        other.survey = self.survey
        other.factors = tuple(name for name in self.factors if name != target and name in frame)
        other.value_labels = {k: v for k, v in self.value_labels.items() if k != target}
        if source in self.factors:
            other.factors += (target,)
        return other

    @property
    def _notes(self) -> tuple[str, ...]:
        """How a file was read."""
        return tuple(
            dict.fromkeys(note for each in list(self._read.values()) for note in each.notes)
        )

    def _role(self, frame: Mapping[str, pd.Series], role: str) -> Column | None:
        if role not in self.roles:
            return None
        name = self.roles[role]
        column = read_column(name, frame[name], labels_only=role not in _MASSES)
        if column.missing.any():
            raise InputError(
                f"The {role} column {name!r} has missing values; fill or drop those rows."
            )
        return column

    def _cluster_codes(self, frame: Mapping[str, pd.Series], role: str) -> Integers | None:
        if (cluster := self._role(frame, role)) is None:
            return None
        if len(cluster.seen) < 2 and "strata" not in self.roles:
            raise InputError(f"{cluster.name!r} has one cluster; standard errors need two or more.")
        return cluster.values.astype(np.int64)

    @cached_property
    def imputations(self) -> tuple[Column, list[Integers]]:
        """The column that numbers the completed data sets, and the rows of each."""
        frame = self.columns(())
        number = self._role(frame, "imputation")
        assert number is not None
        sets = [np.flatnonzero(number.values == each) for each in number.seen]
        if len(sets) < 2:
            raise InputError(
                f"{number.name!r} numbers one data set; pooling needs two or more imputations."
            )
        counts = self._role(frame, "counts")
        sizes = np.array([len(r) if counts is None else counts.numbers()[r].sum() for r in sets])
        if sizes.min() < sizes.max():
            least, most = (number.label(number.seen[at]) for at in (sizes.argmin(), sizes.argmax()))
            raise InputError(
                f"The completed data sets differ in size: {sizes.min():,.0f} units where "
                f"{number.name} = {least}, and {sizes.max():,.0f} where {number.name} = {most}. "
                "Each must hold the same units; stack them whole, and take any subgroup with given=."
            )
        return number, sets

    def table(self, names: Sequence[str]) -> Table:
        """Return checked columns, missing values kept, without the rows that have no mass."""
        if (table := self._recent.get(key := tuple(names))) is None:
            table = self._table(names)  # a lattice asks for the same few, for every subset
            self._recent = dict([*list(self._recent.items())[-2:], (key, table)])
        return table

    def _table(self, names: Sequence[str]) -> Table:
        frame = self.columns(names)
        rows = len(next(iter(frame.values())))
        masses = {}
        for role in _MASSES:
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
            rows,
            counts=masses.get("counts"),
            weights=masses.get("weights"),
            cluster=self._cluster_codes(frame, "cluster"),
            second_cluster=self._cluster_codes(frame, "second_cluster"),
            exact=self.exact,
        )
        if "imputation" in self.roles:
            sampling = replace(sampling, copies=len(self.imputations[1]))
        elif self.survey is not None:
            sampling = self.survey.design(frame, sampling, self._role(frame, "strata"))
        sets = self._role(frame, "sets")
        columns = {name: self.encode(name, frame[name]) for name in names}
        table = Table(columns, sampling, np.arange(rows), sets, self._notes)
        return table.take(sampling.mass > 0) if masses else table

    def __repr__(self) -> str:
        source = self._source
        shown = repr(str(source)) if isinstance(source, Path) else f"<{len(source):,} rows>"
        options: dict[str, object] = dict(self.roles)
        if "second_cluster" in options:
            options["cluster"] = (options["cluster"], options.pop("second_cluster"))
        if self.survey is not None:
            options |= {name: v for name, v in vars(self.survey).items() if v is not None}
        if self.factors:
            options["factors"] = self.factors
        roles = "".join(f", {option}={value!r}" for option, value in options.items())
        return f"{type(self).__name__}({shown}{roles})"


class Population(Data):
    """An exact distribution, which has no sampling noise.

    It may hold latent variables too, for evaluating a bias against a known truth.

    Parameters
    ----------
    frame : frame
        One row for each cell.
    probability : str
        The column that holds each cell's probability.

    Examples
    --------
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
