"""A library that compiles in a moment."""

from kernelgen.build.library import Interface
from kernelgen.target.isa import ISAS

SOURCE = "int answer(void) { return 42; }\n"


def answer(source=SOURCE):
    """Builds or fetches the library as a new process would, and calls it."""
    interface = Interface("int answer(void);")
    return interface.load("toy", source, lambda: source, ISAS["portable"]).answer()
