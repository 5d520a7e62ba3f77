"""`corr_pairs` of Dask arrays: each block selects, and trees merge each panel's selections."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernelgen import settings
from kernelgen.errors import OutOfMemory
from kernelgen.ops.correlation import study, variables
from kernelgen.ops.correlation.outputs import Block
from kernelgen.ops.correlation.pairs import Pairs
from kernelgen.ops.correlation.selection import Selection
from kernelgen.ops.correlation.variables import Variables
from kernelgen.ops.distributed import allowance, blocked
from kernelgen.ops.distributed.blocked import Observations
from kernelgen.ops.distributed.chunks import Span
from kernelgen.runtime.job import Array


class Rule(NamedTuple):
    """Which pairs of the whole matrix are kept."""

    shape: tuple[int, int]
    symmetric: bool
    threshold: float | None
    top_k: int | None
    absolute: bool

    def selection(self) -> Selection:
        return Selection(*self, settings.current().memory)


def _places(*spans: range) -> Array:
    return np.concatenate([np.arange(span.start, span.stop) for span in spans])


def _select(
    rule: Rule, choices: dict[str, Any], spans: list[range], observations: Observations, *given: Any
) -> Array:
    """One block's pairs, with the keys that they have in the whole matrix."""
    panels, weights = observations.select(*given)
    sets = [variables.read(panel, "x", rowvar=True) for panel in panels]
    # In a symmetric matrix two panels are taken as one set, so that one product serves both.
    x, y = (sets, None) if rule.symmetric else (sets[:1], sets[1])

    def compute(block: Block) -> None:
        if len(x) == 1 or block.a.start < x[0].size <= block.b.start:
            job.method.compute(block)

    with allowance.share():
        job = study.plan(x, y, weights=weights, **choices)
        selection = rule._replace(shape=job.shape).selection()
        job.sweep(selection, lambda done: None, compute)
    pairs = selection.pairs()
    i, j = np.divmod(pairs["key"], max(1, job.shape[1]))
    rows, columns = (_places(*spans),) * 2 if rule.symmetric else map(_places, spans)
    pairs["key"] = rows[i] * rule.shape[1] + columns[j]
    return pairs


def _turns(rows: Array) -> Array:
    """For each of some sorted numbers, how many equal ones come before it."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def _merge(rule: Rule, span: range, room: int, *parts: Array) -> Array:
    """The selection of the variables in `span`, from selections among different partners."""
    columns = max(1, rule.shape[1])
    first, last = span.start * columns, span.stop * columns
    pairs: Array = np.concatenate([p[(first <= p["key"]) & (p["key"] < last)] for p in parts])
    pairs = pairs.take(pairs["key"].argsort(kind="stable"))
    if rule.top_k is None:
        _total(rule, room, len(pairs))
        return pairs
    # The local selection ranks the candidates, so ties fall as they do on one machine.
    pool = rule._replace(shape=(len(span), columns), top_k=rule.top_k * len(parts)).selection()
    rows = pairs["key"] // columns
    pool.fields["pairs"][rows - span.start, _turns(rows)] = pairs
    ranked = pool.pairs()
    return ranked[_turns(rows) < rule.top_k]


def _total(rule: Rule, room: int, *counts: int) -> int:
    if sum(counts) > room:
        raise OutOfMemory(
            f"threshold={rule.threshold:g} keeps more than {room:,} pairs, which is all that the "
            "client holds, so the search was stopped. Raise the threshold, add top_k, or allow "
            "more with kg.config(memory=...)."
        )
    return sum(counts)


def _range(span: Span) -> range:
    return range(span.start, span.start + span.size)


def corr_pairs(
    x: Any, y: Any, rowvar: bool, weights: Any, progress: Any,
    *, threshold: float | None, top_k: int | None, absolute: bool, **choices: Any,
) -> Pairs:  # fmt: skip
    blocked.refuse_local_arguments(progress=progress)
    sets, _ = blocked.read_sets(x, y, rowvar)
    rule = Rule((len(sets[0]), len(sets[-1])), y is None, threshold, top_k, bool(absolute))
    room = rule.selection().fields["capacity"]  # a top_k that cannot fit is refused here
    job = blocked.of_sets(sets, weights, choices, (tuple(rule), room))
    graph, found = job.graph, defaultdict(list)
    for i, j, keys in job.blocks():
        spans = [_range(job.rows[i]), _range((job.columns or job.rows)[j])][: len(keys) - 1]
        key = graph.add("select", (i, j), partial(_select, rule, job.choices, spans), *keys)
        for panel in {i, j} if rule.symmetric and top_k else {i}:
            found[panel].append(key)
    merged = [
        graph.reduce("merge", (i,), partial(_merge, rule, _range(span), room), found[i])
        for i, span in enumerate(job.rows)
    ]
    checks = []
    if top_k is None:
        counts = [graph.add("count", (i,), len, key) for i, key in enumerate(merged)]
        checks.append(graph.reduce("total", (), partial(_total, rule, room), counts))
    records = np.concatenate(graph.compute(merged + checks)[: len(merged)])
    first, *second = (Variables(name, rows) for name, rows in zip("xy", sets, strict=False))
    whole = study.plan([first], second[0] if second else None)
    return Pairs(records, whole, choices["method"])
