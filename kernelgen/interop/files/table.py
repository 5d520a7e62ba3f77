"""What a reader is asked for, and what it returns."""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

NAMES_SHOWN = 8


@dataclass(frozen=True)
class ReadOptions:
    """The command's options of the same names. Rows count from 1; `header_row` 0 means none."""

    rows: bool = False
    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    labels: str | None = None
    no_labels: bool = False
    weights: str | None = None
    header_row: int | None = None
    skip_rows: Sequence[int] = ()
    pad_rows: bool = False
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    note: Callable[[str], None] = lambda message: None


@dataclass(frozen=True)
class Table:
    """Numbers with one row per observation and one column per variable; NaN is a gap."""

    values: NDArray[Any]
    names: list[str]
    labels: Collection[str] | None = None
    # Where the observations stood before empty rows were dropped.
    positions: NDArray[np.intp] | None = None
    weights: NDArray[Any] | None = None

    def variables(self, indices: Sequence[int]) -> "Table":
        """Some variables; a view when they are neighbours, so that a memory map stays one."""
        if not indices:
            raise ValueError("no variable is left to correlate")
        run = range(indices[0], indices[0] + len(indices))
        which = slice(run.start, run.stop) if list(indices) == list(run) else list(indices)
        return replace(self, values=self.values[:, which], names=[self.names[i] for i in indices])

    def without(self, indices: Iterable[int]) -> "Table":
        return self.variables(sorted(set(range(len(self.names))).difference(indices)))

    def observations(self, indices: Sequence[int]) -> "Table":
        weights = None if self.weights is None else self.weights[list(indices)]
        return Table(self.values[list(indices)], self.names, weights=weights)


def tidy(name: str) -> str:
    """A name as it looks: accents composed, and each run of blanks one space."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def numbered(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def unique(names: Sequence[str]) -> list[str]:
    """Number the repeats as pandas and R do: a, a.1, a.2."""
    taken, result = set(names), []
    repeats: dict[str, int] = {}
    for name in names:
        fresh = name
        if name in repeats:
            while fresh in taken:
                repeats[name] += 1
                fresh = f"{name}.{repeats[name]}"
            taken.add(fresh)
        repeats.setdefault(name, 0)
        result.append(fresh)
    return result


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(quoted(name) for name in names[:NAMES_SHOWN]) + more


def quoted(text: str) -> str:
    """A cell or a name, short and free of control characters, for a message."""
    return repr(text if len(text) <= 40 else text[:39] + "…")


def find(wanted: Iterable[str], names: Sequence[str], option: str) -> list[int]:
    """Indices of the names given to an option, each a name or several joined by commas."""
    index = {name: i for i, name in enumerate(names)}
    found = []
    for text in map(tidy, wanted):
        for name in [text] if text in index else map(tidy, text.split(",")):
            if name not in index:
                choices = listed(get_close_matches(name, names) or names)
                raise ValueError(f"{option}: nothing is named {quoted(name)}. There is {choices}.")
            found.append(index[name])
    return list(dict.fromkeys(found))


def find_one(wanted: str, names: Sequence[str], option: str) -> int:
    index, *others = find([wanted], names, option)
    if others:
        raise ValueError(f"{option} takes one name, not {quoted(wanted)}")
    return index


def chosen(names: Sequence[str], options: ReadOptions) -> list[int]:
    """The columns that --columns and --exclude leave. The weights need not be listed."""
    weights = [options.weights] if options.weights and not options.rows else []
    excluded = set(find(options.exclude, names, "--exclude"))
    wanted: Iterable[int] = range(len(names))
    if options.columns:
        both = find(options.columns, names, "--columns") + find(weights, names, "--weights")
        wanted = dict.fromkeys(both)
    return [index for index in wanted if index not in excluded]


def take_weights(table: Table, options: ReadOptions) -> Table:
    if options.weights is None:
        return table
    index = find_one(options.weights, table.names, "--weights")
    return replace(table.without([index]), weights=np.array(table.values[:, index], dtype=float))


def align(x: Table, y: Table, note: Callable[[str], None]) -> tuple[Table, Table]:
    """Match the observations of two files: by label if both have labels, else by position."""
    if x.labels is None or y.labels is None:
        spots = [np.arange(len(t.values)) if t.positions is None else t.positions for t in (x, y)]
        if not np.array_equal(spots[0], spots[1]):
            raise ValueError(
                f"the two files have {len(x.values)} and {len(y.values)} observations, or empty "
                "rows in different places. Give both a column of labels to match by (--labels)."
            )
        return x, y
    left, right = list(x.labels), list(y.labels)
    if left == right:
        return x, y
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        raise ValueError(
            "the two files' labels differ and some repeat, so observations cannot be matched. "
            "--no-labels matches them by position."
        )
    row_of = {label: row for row, label in enumerate(right)}
    shared = [row for row, label in enumerate(left) if label in row_of]
    if not shared:
        raise ValueError(
            f"the two files share no label: they begin {quoted(left[0])} and {quoted(right[0])}. "
            "--no-labels matches observations by position."
        )
    note(f"matched {len(shared)} observations by label, of {len(left)} and {len(right)}")
    return x.observations(shared), y.observations([row_of[left[row]] for row in shared])
