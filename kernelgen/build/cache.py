"""The kernel cache: one folder an entry, built under another name and renamed into place.

There are no locks. Processes that race each build the entry, and the first rename wins.
"""

import contextlib
import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from kernelgen.errors import BuildError

_CHECKSUM = "sha256"
_DRAFT_PREFIX = "kernelgen-draft-"
_ENTRY_NAME = re.compile(r"[\w.-]+-[0-9a-f]{24}")
_ABANDONED_SECONDS = 3600
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
_WAY_OUT = "Set KERNELGEN_CACHE_DIR to a folder with free space that only you can write."


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    size: int


def folder() -> Path:
    chosen = os.environ.get("KERNELGEN_CACHE_DIR")
    try:
        return Path(chosen or platformdirs.user_cache_path("kernelgen")).expanduser().absolute()
    except RuntimeError:  # a container's user may have no home
        return Path(tempfile.gettempdir(), f"kernelgen-{os.geteuid()}")


def _require_trusted(path: Path) -> None:
    """Raises unless code may be loaded from here."""
    info = path.stat()
    if info.st_uid not in (os.geteuid(), 0):
        raise PermissionError(f"{path} belongs to another user")
    if info.st_mode & _WRITABLE_BY_OTHERS:
        raise PermissionError(f"other users can write {path}")
    if os.statvfs(path).f_flag & getattr(os, "ST_NOEXEC", 0):
        raise PermissionError(f"{path} is mounted noexec")


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _intact(product: Path) -> bool:
    """A truncated library would crash the loader, so every entry is checked before use."""
    try:
        _require_trusted(product.parent)
        _require_trusted(product)
        return (product.parent / _CHECKSUM).read_bytes() == _digest(product).encode()
    except OSError:
        return False


def _store(product: Path, make: Callable[[Path], None]) -> None:
    entry = product.parent
    with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=entry.parent) as scratch:
        draft = Path(scratch, "entry")
        draft.mkdir(mode=0o755)
        make(draft)
        (draft / _CHECKSUM).write_text(_digest(draft / product.name))
        for path in draft.iterdir():
            path.chmod(path.stat().st_mode & ~_WRITABLE_BY_OTHERS)
        for name in (product.name, _CHECKSUM):
            with open(draft / name, "rb") as file:
                os.fsync(file.fileno())
        try:
            draft.rename(entry)
        except OSError:
            if not _intact(product):
                # Mending the files one by one never takes a good library from under a reader.
                entry.chmod(draft.stat().st_mode)
                _require_trusted(entry)
                for path in draft.iterdir():
                    path.replace(entry / path.name)
    _remove_abandoned(entry.parent)


def _remove_abandoned(root: Path) -> None:
    for draft in root.glob(f"{_DRAFT_PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(draft)


@contextlib.contextmanager
def fetch(name: str, key: str, filename: str, make: Callable[[Path], None]) -> Iterator[Path]:
    """The file `filename` that `make` writes into the folder it is given, built once per `key`.

    Load it inside the `with` block: where the cache is unusable, it lives in a private
    temporary folder that ends with the block.
    """
    root = folder()
    product = root / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}" / filename
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_trusted(root)
        if not _intact(product):
            _store(product, make)
    except OSError as error:
        problem = error.strerror or str(error)
    else:
        yield product
        return
    with contextlib.ExitStack() as stack:
        try:
            private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX)))
            make(private)
        except OSError as error:
            raise BuildError(
                f"neither {root} ({problem}) nor the temporary folder ({error.strerror}) can "
                f"hold a kernel. {_WAY_OUT}"
            ) from error
        warnings.warn(
            f"the kernel cache {root} is unusable ({problem}), so every process compiles its "
            f"kernels anew. {_WAY_OUT}",
            stacklevel=1,
        )
        yield private / filename


def entries() -> list[Entry]:
    """The cache's own folders, and nothing else that shares its directory."""
    return [
        Entry(path.name, path, sum(file.stat().st_size for file in path.iterdir()))
        for path in sorted(folder().glob("*"))
        if _ENTRY_NAME.fullmatch(path.name) and (path / _CHECKSUM).is_file()
    ]


def clear() -> int:
    """Remove every entry, and return how many there were."""
    found = entries()
    for entry in found:
        shutil.rmtree(entry.path)
    _remove_abandoned(folder())
    return len(found)
