"""`kernelgen corr`: its options."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from kernelgen import settings

_result = partial(typer.Option, rich_help_panel="Result")
_statistics = partial(typer.Option, rich_help_panel="Statistics")
_variables = partial(typer.Option, rich_help_panel="Variables")
_reading = partial(typer.Option, rich_help_panel="Reading")
_machine = partial(typer.Option, rich_help_panel="Machine")

Names = list[str] | None


def corr(
    file: Annotated[
        Path | None,
        typer.Argument(help="CSV or TSV (compressed too), Parquet, xlsx or .npy; - for a pipe."),
    ] = None,
    output: Annotated[
        Path | None, _result("--output", "-o", help="A .csv, .tsv, .parquet or .npy file.")
    ] = None,
    plot: Annotated[Path | None, _result(help="Draw a heatmap: .png, .svg or .pdf.")] = None,
    top: Annotated[
        int | None, _result(min=1, metavar="N", help="List the N strongest pairs of all.")
    ] = None,
    top_k: Annotated[
        int | None, _result(min=1, metavar="K", help="List each variable's K strongest partners.")
    ] = None,
    threshold: Annotated[
        float | None, _result(min=-1, max=1, metavar="R", help="List the pairs with |r| >= R.")
    ] = None,
    signed: Annotated[bool, _result("--signed", help="Rank and select by r, not |r|.")] = False,
    p_values: Annotated[
        bool, _result("--p-values", help="List pairs with their counts and p-values.")
    ] = False,
    value: Annotated[
        Literal["r", "n", "p"], _result(help="Fill the matrix with r, counts or p-values.")
    ] = "r",
    layout: Annotated[
        Literal["full", "lower", "upper", "condensed"], _result(help="The part of the matrix.")
    ] = "full",
    dtype: Annotated[
        Literal["float64", "float32"], _result(help="How the matrix is stored.")
    ] = "float64",
    transform: Annotated[
        str | None, _result(metavar="EXPR", help='Store a function of r, such as "1 - r".')
    ] = None,
    method: Annotated[
        Literal["pearson", "spearman", "kendall", "bicor"], _statistics(help="The coefficient.")
    ] = "pearson",
    missing: Annotated[
        Literal["pairwise", "complete", "propagate", "raise"], _statistics(help="What gaps do.")
    ] = "pairwise",
    min_periods: Annotated[
        int, _statistics(min=0, metavar="N", help="Fewest observations that give a pair an r.")
    ] = 1,
    weights: Annotated[
        str | None, _statistics(metavar="NAME", help="The variable that weights observations.")
    ] = None,
    precision: Annotated[
        Literal["double", "mixed"], _statistics(help="mixed is faster, and within 2e-6.")
    ] = "double",
    rows: Annotated[bool, _variables("--rows", help="Rows are the variables.")] = False,
    columns: Annotated[Names, _variables(metavar="A,B", help="Read only these columns.")] = None,
    exclude: Annotated[Names, _variables(metavar="A,B", help="Leave these columns out.")] = None,
    against: Annotated[
        Names, _variables(metavar="A,B", help="Correlate the others against these variables.")
    ] = None,
    against_file: Annotated[
        Path | None, _variables(help="Correlate against this file's variables.")
    ] = None,
    labels: Annotated[str | None, _variables(metavar="NAME", help="The column of labels.")] = None,
    no_labels: Annotated[bool, _variables("--no-labels", help="No column is labels.")] = False,
    header_row: Annotated[
        int | None, _reading(min=1, metavar="N", help="The row of names, counted from 1.")
    ] = None,
    no_header: Annotated[bool, _reading("--no-header", help="No row is names.")] = False,
    skip_row: Annotated[
        list[int] | None, _reading(min=1, metavar="N", help="Leave row N out; may be repeated.")
    ] = None,
    pad_rows: Annotated[bool, _reading("--pad-rows", help="Short rows end in gaps.")] = False,
    separator: Annotated[
        str | None, _reading(metavar="CHAR", help='The character between cells, or "tab".')
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, _reading(help="The decimal mark in numbers like 1,234.")
    ] = None,
    encoding: Annotated[str, _reading(metavar="NAME", help="Such as cp1252.")] = "utf-8",
    sheet: Annotated[str | None, _reading(metavar="NAME", help="The workbook's sheet.")] = None,
    threads: Annotated[int | None, _machine(metavar="N", help="Threads to compute with.")] = None,
    memory: Annotated[str | None, _machine(metavar="SIZE", help="Workspace, like 2GiB.")] = None,
    profile: Annotated[str | None, _machine(metavar="NAME", help="A CPU profile.")] = None,
    progress: Annotated[
        bool | None, _machine(help="Show a progress bar. By default, on a terminal.")
    ] = None,
    quiet: Annotated[
        bool, _machine("--quiet", "-q", help="Do not say how the file was read.")
    ] = False,
) -> None:
    """Correlate the columns of a table.

    A terminal shows the strongest pairs, a pipe gets CSV, and --output writes a file.
    """
    from kernelgen.cli.corr_job import Job, run
    from kernelgen.interop.files.table import ReadOptions

    if file is None and sys.stdin.isatty():
        raise ValueError("name a file to read, or pipe a table in")
    if no_header and header_row:
        raise ValueError("--header-row and --no-header contradict each other")
    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one ASCII character, not {separator!r}")
    reading = ReadOptions(
        rows=rows,
        columns=columns or (),
        exclude=exclude or (),
        labels=labels,
        no_labels=no_labels,
        weights=weights,
        header_row=0 if no_header else header_row,
        skip_rows=skip_row or (),
        pad_rows=pad_rows,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        note=lambda message: None if quiet else typer.echo(f"note: {message}", err=True),
    )
    job = Job(
        file=file or Path("-"),
        reading=reading,
        statistics={
            "method": method,
            "missing": missing,
            "min_periods": min_periods,
            "precision": precision,
            "progress": progress,
        },
        against=against or (),
        against_file=against_file,
        output=output,
        plot=plot,
        top=top,
        top_k=top_k,
        threshold=threshold,
        absolute=not signed,
        p_values=p_values,
        value=value,
        layout=layout,
        dtype=dtype,
        transform=transform,
    )
    with settings.config(threads=threads, memory=memory, profile=profile):
        run(job)
