"""Building a shared library through the cache, and loading it. The only user of cffi."""

import os
import platform
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cffi

from kernelgen.build import cache, compiler
from kernelgen.errors import BuildError
from kernelgen.target import host
from kernelgen.target.isa import Isa

_SOURCE = "kernel.c"


class Interface:
    """C declarations, parsed once, and the libraries that implement them."""

    def __init__(self, declarations: str) -> None:
        self.ffi: Any = cffi.FFI()
        self.ffi.cdef(declarations)

    def load(
        self, name: str, key: str, source: Callable[[], str], isa: Isa, flags: Sequence[str] = ()
    ) -> Any:
        """The library `lib<name>.so`. `key` must change whenever `source()` would."""
        cc = compiler.find()
        arguments = [*cc.flags(isa, flags), "-shared", _SOURCE, "-o", f"lib{name}.so", "-lm"]

        def make(folder: Path) -> None:
            (folder / _SOURCE).write_text(source(), encoding="utf-8")
            cc.run(arguments, folder)

        full_key = repr((key, cc, arguments, isa.machine, host.machine(), platform.system()))
        with cache.fetch(name, full_key, f"lib{name}.so", make) as path:
            try:
                # Never unloaded: the pool's threads run its code until the process ends.
                return self.ffi.dlopen(str(path), os.RTLD_NOW | os.RTLD_NODELETE)
            except OSError as error:
                raise BuildError(
                    f"{path} was built but cannot be loaded ({error}). Check that CC builds for "
                    "this machine, and set KERNELGEN_CACHE_DIR to a folder where programs may run."
                ) from None


def assemble(source: str, isa: Isa, flags: Sequence[str] = ()) -> str:
    """The assembly of `source`, from a cross compiler if the ISA is another machine's."""
    cc = compiler.find(isa.machine)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / _SOURCE).write_text(source, encoding="utf-8")
        cc.run([*cc.flags(isa, flags), "-S", _SOURCE, "-o", "kernel.s"], folder)
        return (folder / "kernel.s").read_text(encoding="utf-8")
