"""Loaded kernels, and the thread pool that they share."""

from functools import cache
from typing import Any

import threadpoolctl

from kernelgen import settings
from kernelgen.build.library import Interface
from kernelgen.emit import environment, unit
from kernelgen.errors import BuildError
from kernelgen.spec import Kernel
from kernelgen.target import host
from kernelgen.target.isa import ISAS

_POOL = "kernelgen_pool"


@cache
def interface() -> Interface:
    return Interface(f"{unit.abi()}\nextern kg_kernel {unit.SYMBOL};\nkg_team kg_pool_run;")


class _PoolController(threadpoolctl.LibController):
    """Lets threadpoolctl, and through it joblib and scikit-learn, limit our threads."""

    user_api = internal_api = "kernelgen"
    filename_prefixes = (f"lib{_POOL}",)
    check_symbols = ("kg_pool_run",)

    def get_num_threads(self) -> int:
        return settings.defaults().threads

    def set_num_threads(self, num_threads: int) -> None:
        settings.set_default_threads(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_PoolController)


@cache
def team() -> Any:
    """The C function that runs work on the pool."""
    library = interface().load(
        _POOL, environment.fingerprint(), lambda: environment.render("pool.c.j2"), ISAS["portable"]
    )
    return interface().ffi.addressof(library, "kg_pool_run")


@cache
def load(kernel: Kernel) -> Any:
    """The kernel's `kg_kernel`, compiled first if the cache lacks it."""
    isa, ffi = ISAS[kernel.isa], interface().ffi
    host.require_features(kernel.profile, isa, unit.features(kernel))
    library = interface().load(
        kernel.name, unit.key(kernel), lambda: unit.source(kernel), isa, unit.flags(kernel)
    )
    entry = getattr(library, unit.SYMBOL)
    if entry.abi_bytes != ffi.sizeof("kg_job") + ffi.sizeof("kg_call"):
        raise BuildError(
            f"{kernel.name} lays out its structures unlike this Python. "
            "Check that CC builds for this machine, with no flags that change the ABI."
        )
    return entry
