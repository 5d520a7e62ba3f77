"""`kg.config`: the settings in force, from the environment and from enclosing `with` blocks."""

import dataclasses
import operator
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from kernelgen.errors import ProfileError
from kernelgen.target import host
from kernelgen.target.profile import Profile

MAX_THREADS = 1024
MAX_STRASSEN = 3
MIN_MEMORY = 1 << 20


@dataclass(frozen=True, eq=False)
class Settings:
    """Compared by identity, which is quick; `_interned` gives equal settings one identity."""

    profile: Profile
    threads: int
    memory: int
    microtile: tuple[int, int] | None = None
    blocking: tuple[int, int, int] | None = None
    winograd: bool | None = None
    strassen: int | None = None
    integers: bool | None = None

    def replace(self, **changes: Any) -> "Settings":
        """These settings with users' values checked and put in; None changes nothing."""
        checked = {
            key: _CHECKS[key](key, item) for key, item in changes.items() if item is not None
        }
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return _interned(**(fields | checked))


_interned = lru_cache(maxsize=256)(Settings)


def _whole(name: str, value: Any, low: int, high: int) -> int:
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = low - 1
    if not low <= number <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return number


def _sizes(name: str, value: Any, count: int, high: int) -> tuple[int, ...]:
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) != count:
        raise ValueError(f"{name} must be {count} whole numbers, not {value!r}")
    return tuple(_whole(f"each side of {name}", side, 1, high) for side in value)


def _flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return value


def _memory(name: str, value: Any) -> int:
    match = re.fullmatch(r"(\d{1,19}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).strip().lower())
    if not match:
        raise ValueError(f'{name} must be a number of bytes or a size like "2GiB", not {value!r}')
    number, prefix, binary = match.groups()
    size = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    if size < MIN_MEMORY:
        raise ValueError(f"{name} must be at least 1 MiB, not {value!r}")
    return size


_CHECKS: dict[str, Any] = {
    "profile": lambda _, value: value if isinstance(value, Profile) else Profile.load(value),
    "threads": lambda name, value: _whole(name, value, 1, MAX_THREADS),
    "memory": _memory,
    "microtile": lambda name, value: _sizes(name, value, 2, 128),
    "blocking": lambda name, value: _sizes(name, value, 3, 1 << 14),
    "winograd": _flag,
    "strassen": lambda name, value: _whole(name, value, 0, MAX_STRASSEN),
    "integers": _flag,
}


@cache
def _threads_from_environment() -> int:
    if own := os.environ.get("KERNELGEN_NUM_THREADS"):
        return _whole("KERNELGEN_NUM_THREADS", own, 1, MAX_THREADS)
    # OpenMP's variable is a list, outermost level first, and is not ours to refuse.
    shared = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(MAX_THREADS, (shared.isdecimal() and int(shared)) or host.usable_cpus())


def _profile_from_environment() -> Profile:
    if not (chosen := os.environ.get("KERNELGEN_PROFILE")):
        return Profile.host()
    try:
        return Profile.load(chosen)
    except ProfileError as error:
        raise ProfileError(f"KERNELGEN_PROFILE: {error}") from None


_thread_limit: int | None = None
# The innermost `config` block's settings, and whether any enclosing block chose the threads.
_scoped: ContextVar[tuple[Settings, bool] | None] = ContextVar("kernelgen_settings", default=None)


def default_threads() -> int:
    return _thread_limit or _threads_from_environment()


def set_default_threads(threads: int) -> None:
    """Change the thread count for the whole process, as threadpoolctl does."""
    global _thread_limit
    _thread_limit = max(1, min(int(threads), MAX_THREADS))


@cache
def defaults() -> Settings:
    """What the environment asks for. It is read once, at first use."""
    return Settings(
        profile=_profile_from_environment(),
        threads=_threads_from_environment(),
        memory=host.memory() // 4,
    )


@lru_cache(maxsize=256)
def _with_threads(settings: Settings, threads: int) -> Settings:
    return settings if threads == settings.threads else settings.replace(threads=threads)


def current() -> Settings:
    settings, chosen = _scoped.get() or (defaults(), False)
    return settings if chosen or not _thread_limit else _with_threads(settings, _thread_limit)


@contextmanager
def config(
    *,
    threads: int | None = None,
    profile: Profile | str | os.PathLike[str] | None = None,
    memory: int | str | None = None,
    microtile: tuple[int, int] | None = None,
    blocking: tuple[int, int, int] | None = None,
    winograd: bool | None = None,
    strassen: int | None = None,
    integers: bool | None = None,
) -> Iterator[Settings]:
    """Change the settings for the calls that this thread makes inside a `with` block.

    `memory` bounds the workspace. The last five override choices of the planner.
    """
    settings = current().replace(
        threads=threads,
        profile=profile,
        memory=memory,
        microtile=microtile,
        blocking=blocking,
        winograd=winograd,
        strassen=strassen,
        integers=integers,
    )
    outer = _scoped.get()
    token = _scoped.set((settings, threads is not None or bool(outer and outer[1])))
    try:
        yield settings
    finally:
        _scoped.reset(token)
