"""The chart of a benchmark run: ratios to the fastest peer, and speed against the FMA roof."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kernelgen.bench.case import Case
from kernelgen.bench.timing import Outcome
from kernelgen.errors import require

_BAR, _MARK = "#3b78b5", "#222222"


def figure(rows: int, width: float = 11) -> Any:
    module = require("matplotlib.figure", "plot", "a chart")
    return module.Figure(figsize=(width, 1.5 + 0.27 * rows), layout="constrained")


def check(path: Path) -> None:
    """Fails now, not after the benchmarks have run."""
    kinds = figure(1).canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in kinds:
        raise ValueError(f"{path} must end in one of .{', .'.join(kinds)}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent} for the chart")


def bars(axes: Any, names: Sequence[str], values: Sequence[float], form: str, label: str) -> None:
    drawn = axes.barh(range(len(names)), values, color=_BAR, height=0.7)
    axes.bar_label(
        drawn, [form.format(value) if value else "" for value in values], padding=3, fontsize=8
    )
    axes.set(
        yticks=range(len(names)), yticklabels=names, xlabel=label, ylim=(len(names) - 0.4, -0.6)
    )
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)


def mark(axes: Any, value: float, label: str) -> None:
    axes.axvline(value, color=_MARK, linestyle="--", linewidth=1)
    axes.annotate(
        label, (value, 1), xycoords=("data", "axes fraction"), ha="center", va="bottom", fontsize=9
    )


def save(path: Path, results: Sequence[tuple[Case, Outcome]], roof: float, machine: str) -> None:
    page = figure(len(results))
    left, right = page.subplots(1, 2, sharey=True)
    names = [case.name for case, _ in results]
    bars(left, names, [o.ratio for _, o in results], "{:.2f}x", "the fastest peer's time over ours")
    if max(outcome.ratio for _, outcome in results) > 15:
        left.set_xscale("log")
    mark(left, 1, "the peer")
    bars(
        right,
        names,
        [o.gflops for _, o in results],
        "{:.0f}",
        "GFLOPS, counted as the classical method would",
    )
    mark(right, roof, f"float64 FMA roof, {roof:.0f}")
    page.suptitle(machine, fontsize=9)
    page.savefig(path, dpi=110)
