"""A library that compiles in a moment."""

from unittest import mock

import cffi

from kernelgen.build import library
from kernelgen.target.isa import ISAS

SOURCE = "int answer(void) { return 42; }\n"


def answer(source=SOURCE):
    """Builds or fetches the library as a new process would, and calls it."""
    ffi = cffi.FFI()
    ffi.cdef("int answer(void);")
    with mock.patch.object(library, "_types", return_value=ffi):  # so the toy is the only entry
        interface = library.Interface("")
    return interface.load("toy", source, lambda: source, ISAS["portable"]).answer()
