"""Facts about the machine that this process runs on."""

import contextlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import archspec.cpu.detect
import psutil

from kernelgen.errors import UnsupportedTarget
from kernelgen.target.isa import ISAS, Isa
from kernelgen.target.schema import CACHE_KIB

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
CPU0_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")

# What a virtual machine that hides or invents its caches is assumed to have, in KiB.
_DEFAULT_CACHES = {1: 32, 2: 512, 3: 0}


def machine() -> str:
    name = platform.machine().lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)


@cache
def system() -> str:
    """The kernel and the C library, which both decide whether a built library loads."""
    return " ".join((platform.system(), *platform.libc_ver()))


@cache
def _cpu() -> Any:
    return archspec.cpu.detect.detected_info()


def features() -> frozenset[str]:
    """The CPU's own flags, which a hypervisor may have thinned below its model's."""
    # Apple's kernel lists none, so archspec supplies those of the model.
    return frozenset(_cpu().features or archspec.cpu.host().features)


def missing_features(isa: Isa, extensions: Iterable[str] = ()) -> list[str]:
    if isa.machine not in (None, machine()):
        return [f"{isa.title} ({isa.machine})"]
    return sorted({*isa.features, *extensions} - features())


def require_features(profile_name: str, isa: Isa, extensions: Iterable[str] = ()) -> None:
    if missing := missing_features(isa, extensions):
        raise UnsupportedTarget(
            f"profile {profile_name} needs {', '.join(missing)}, which this CPU lacks. "
            "Its kernels can be emitted and compiled here, but not run."
        )


def best_isa() -> Isa:
    return next(isa for isa in ISAS.values() if not missing_features(isa))


def description() -> str:
    brand = ""
    with contextlib.suppress(OSError):  # asking takes executable memory, which sandboxes refuse
        brand = " ".join((archspec.cpu.brand_string() or "").replace("\0", " ").split())
    return f"{brand or machine()} ({archspec.cpu.host().name})"


def pipes() -> tuple[int, int]:
    """Full-width FMA pipes, and the add pipes that stand beside them."""
    if "clzero" in features():  # only AMD's Zen family has it
        # Zen 4 runs AVX-512 as two halves; Zen 5, the first with vp2intersect, does not.
        halved = "avx512f" in features() and "avx512_vp2intersect" not in features()
        return (1, 1) if halved else (2, 2)
    return (4, 0) if _cpu().vendor == "Apple" else (2, 0)


def _sysctl(name: str) -> int:
    run = subprocess.run(["/usr/sbin/sysctl", "-in", name], capture_output=True, text=True)
    return int(run.stdout.strip() or 0)


def cache_kib() -> dict[int, int]:
    """Data cache sizes by level: L1 and L2 for one core, L3 whole."""
    if sys.platform == "darwin":
        sharers = _sysctl("hw.perflevel0.cpusperl2") or 1
        l1 = _sysctl("hw.perflevel0.l1dcachesize") or _sysctl("hw.l1dcachesize")
        l2 = _sysctl("hw.perflevel0.l2cachesize") or _sysctl("hw.l2cachesize")
        found = {1: l1 >> 10, 2: l2 // sharers >> 10, 3: _sysctl("hw.l3cachesize") >> 10}
    else:
        found = {
            int(_read(folder / "level") or 0): int(_read(folder / "size").rstrip("K") or 0)
            for folder in CPU0_CACHES.glob("index*")
            if _read(folder / "type") != "Instruction"
        }
    believable = {level: kib for level, kib in found.items() if kib in CACHE_KIB.get(level, ())}
    return _DEFAULT_CACHES | believable


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors, any of which may hold a limit."""
    for line in _read(OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # Version 1 mounts each controller under its own name, whatever it shares with.
            mount, own = CGROUP_ROOT / (controller if controllers else ""), Path(group.lstrip("/"))
            yield from (mount / path for path in (own, *own.parents))


def logical_cpus() -> int:
    return psutil.cpu_count() or 1


def physical_cores() -> int:
    return psutil.cpu_count(logical=False) or logical_cpus()


def usable_cpus() -> int:
    """The smaller of the affinity mask and the container's quota."""
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else logical_cpus()]
    for folder in _cgroup_folders("cpu"):
        quota, period = _read(folder / "cpu.max").split() or (
            _read(folder / "cpu.cfs_quota_us"),
            _read(folder / "cpu.cfs_period_us"),
        )
        if quota.isdigit() and period.isdigit():
            counts.append(max(1, int(quota) // int(period)))
    return min(counts)


def _memory_limits() -> Iterator[tuple[Path, int]]:
    for folder in _cgroup_folders("memory"):
        limit = _read(folder / "memory.max") or _read(folder / "memory.limit_in_bytes")
        if limit.isdigit():
            yield folder, int(limit)


@cache
def memory() -> int:
    """Bytes of memory: the machine's, or the container's if that is less."""
    total: int = psutil.virtual_memory().total
    return min([total, *(limit for _, limit in _memory_limits())])


def free_memory() -> int:
    """Bytes that can still be filled, counting swap and the cache of files as free."""
    free: list[int] = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for folder, limit in _memory_limits():
        held = re.search(r"^(?:anon|total_rss) (\d+)$", _read(folder / "memory.stat"), re.MULTILINE)
        free.append(max(0, limit - int(held[1] if held else 0)))
    return min(free)
