"""`corr`, `corr_test` and `corrcoef` of Dask arrays: lazy matrices, from one triangle of blocks."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from kernelgen.ops import arrays, pearson
from kernelgen.ops.correlation import matrices as local
from kernelgen.ops.correlation import variables
from kernelgen.ops.correlation.matrices import CorrTest
from kernelgen.ops.distributed import allowance, blocked, chunks
from kernelgen.ops.distributed.blocked import Blocked, Observations
from kernelgen.ops.distributed.graph import Key
from kernelgen.runtime.job import Array

Blocks = dict[tuple[int, int], Key]


def _block(
    function: Callable[..., Any], choices: dict[str, Any], observations: Observations, *given: Any
) -> Any:
    panels, weights = observations.select(*given)
    with allowance.share():
        return function(*panels, weights=weights, rowvar=True, progress=False, **choices)


def _corrcoef_block(choices: dict[str, Any], _: Observations, *given: Any) -> Any:
    panels = [panel.toarray() if hasattr(panel, "toarray") else panel for panel in given]
    a, b = panels[0], panels[-1]
    with allowance.share():
        if len(panels) == 1:
            return np.atleast_2d(pearson.corrcoef(a, **choices))
        if all(map(_is_plain, panels)) and choices["dtype"].kind == "f":
            return local.corr(a, b, missing="propagate", rowvar=True, progress=False, **choices)
        return pearson.corrcoef(a, b, **choices)[: len(a), len(a) :].copy()


def _is_plain(panel: Any) -> bool:
    """Whether `corr` gives it the meaning that `corrcoef` does."""
    real = panel.dtype.kind in "biuf" and arrays.storage(panel.dtype) is not None
    return real and not np.ma.is_masked(panel)


def _mirrored(block: Array) -> Array:
    return block.T.conj() if block.dtype.kind == "c" else block.T


def _blocks(job: Blocked, compute: Callable[..., Any]) -> Blocks:
    return {(i, j): job.graph.add("block", (i, j), compute, *keys) for i, j, keys in job.blocks()}


def _assemble(job: Blocked, label: str, blocks: Blocks, dtype: Any, layout: str = "full") -> Any:
    sizes = tuple(tuple(span.size for span in side) for side in (job.rows, job.columns or job.rows))
    on_diagonal = {"lower": np.tril, "upper": np.triu}.get(layout, np.asarray)
    for i, j in np.ndindex(*map(len, sizes)):
        task: tuple[Any, ...]
        if job.columns or (i < j and layout != "lower"):
            task = np.asarray, blocks[i, j]
        elif i == j:
            task = on_diagonal, blocks[i, j]
        elif i > j and layout in ("full", "lower"):
            task = _mirrored, blocks[j, i]
        else:
            task = (partial(np.zeros, (sizes[0][i], sizes[1][j]), dtype),)
        job.graph.add(label, (i, j), *task)
    matrix = job.graph.array(label, sizes, dtype)
    if layout == "condensed":
        return _condensed(matrix)
    # Where two arrays were stacked, the first one's last panel may be short.
    return matrix.rechunk(tuple(max(1, *side) for side in sizes))


def _right_of_diagonal(strip: Array, block_info: Any) -> Array:
    first = block_info[0]["array-location"][0][0]
    right: Array = strip[~np.tri(len(strip), strip.shape[1], first, dtype=bool)]
    return right


def _condensed(upper: Any) -> Any:
    n, entries = len(upper), chunks.most_bytes() // upper.dtype.itemsize
    strips = upper.rechunk((max(1, entries // max(1, n)), -1))
    ends = np.cumsum((0, *strips.chunks[0]))
    lengths = tuple(np.diff(ends * (2 * n - ends - 1) // 2).tolist())
    meta = np.empty(0, upper.dtype)
    flat = strips.map_blocks(_right_of_diagonal, drop_axis=1, chunks=(lengths,), meta=meta)
    return flat.rechunk(max(1, entries))


def _without_vectors(matrix: Any, vectors: list[bool]) -> Any:
    """Of x against y. A vector has no dimension of its own."""
    return matrix[tuple(0 if v else slice(None) for v in vectors)] if len(vectors) == 2 else matrix


def corr(
    x: Any, y: Any, rowvar: bool, weights: Any, out: Any, progress: Any,
    *, dtype: Any, layout: str, transform: str | None, **choices: Any,
) -> Any:  # fmt: skip
    blocked.refuse_local_arguments(out, progress)
    dtype = local.corr(np.empty((0, 0)), dtype=dtype).dtype
    sets, vectors = blocked.read_sets(x, y, rowvar)
    job = blocked.of_sets(sets, weights, choices, ("corr", dtype, layout, transform))
    compute = partial(_block, local.corr, job.choices | {"dtype": dtype, "transform": transform})
    return _without_vectors(_assemble(job, "corr", _blocks(job, compute), dtype, layout), vectors)


def corr_test(
    x: Any, y: Any, rowvar: bool, weights: Any, progress: Any, **choices: Any
) -> CorrTest:
    blocked.refuse_local_arguments(progress=progress)
    sets, vectors = blocked.read_sets(x, y, rowvar)
    job = blocked.of_sets(sets, weights, choices, "corr_test")
    blocks = _blocks(job, partial(_block, local.corr_test, job.choices))

    def matrix(place: int, dtype: type) -> Any:
        label = CorrTest._fields[place]
        parts = {
            index: job.graph.add(f"take-{label}", index, itemgetter(place), key)
            for index, key in blocks.items()
        }
        return _without_vectors(_assemble(job, label, parts, dtype), vectors)

    return CorrTest(matrix(0, np.float64), matrix(1, np.int64), matrix(2, np.float64))


def corrcoef(
    x: Any, y: Any, rowvar: bool, dtype: Any, layout: str, precision: str, out: Any
) -> Any:
    blocked.refuse_local_arguments(out)
    sets = [chunks.as_rows(chunks.read(x, "x"), rowvar)]
    if y is not None:
        y = chunks.read(y, "y")
        sets.append(chunks.as_rows(y, rowvar or len(y) == 1))  # as NumPy takes a single row
        variables.check_lengths(*map(variables.Variables, "xy", sets))
    sets = [rows for rows in sets if len(rows)] or sets[:1]
    nothing = np.empty((0, 2), np.result_type(*(rows.dtype for rows in sets)))
    dtype = pearson.corrcoef(nothing, dtype=dtype, layout=layout, precision=precision).dtype
    choices = {"dtype": dtype, "precision": precision}
    job = blocked.of_stack(sets, ("corrcoef", layout, choices))
    blocks = _blocks(job, partial(_corrcoef_block, choices))
    matrix = _assemble(job, "corrcoef", blocks, dtype, layout)
    return matrix[0, 0] if matrix.shape == (1, 1) else matrix
