"""The `kernelgen` command."""

import gc
import os
import sys

import typer

from kernelgen.cli import cache, corr, inspect, measure, profiles
from kernelgen.errors import KernelgenError

app = typer.Typer(
    help="Correlation matrices and matrix products from C kernels generated for your CPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    measure.demo,
    corr.corr,
    profiles.profile,
    inspect.explain,
    inspect.source,
    profiles.generate,
    measure.bench,
    measure.tune,
):
    app.command()(command)
app.add_typer(cache.app, name="cache")


def main() -> None:
    # A command is short, and most of its objects are modules that never become garbage.
    gc.set_threshold(100_000)
    try:
        app()
    except BrokenPipeError:
        # The reader has gone, as `head` does; this keeps Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (KernelgenError, ValueError, TypeError, OSError, MemoryError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()  # spares the collections at exit
