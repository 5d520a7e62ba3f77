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
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from kernelgen.errors import BuildError

_CHECKSUM = "sha256"
_DRAFT_PREFIX = "kernelgen-draft-"
_ENTRY_NAME = re.compile(r"[\w.-]+-[0-9a-f]{24}")
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    size: int


def folder() -> Path:
    chosen = os.environ.get("KERNELGEN_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_path("kernelgen")).expanduser().absolute()


def _trusted(path: Path) -> bool:
    """Whether code may be loaded from here: nobody else can write it, and it is not noexec."""
    info = path.stat()
    return (
        info.st_uid in (os.geteuid(), 0)
        and not info.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        and not os.statvfs(path).f_flag & getattr(os, "ST_NOEXEC", 0)
    )


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _intact(product: Path) -> bool:
    """A truncated library would crash the loader, so every entry is checked before use."""
    try:
        recorded = (product.parent / _CHECKSUM).read_bytes()
        return _trusted(product.parent) and recorded == _digest(product).encode()
    except OSError:
        return False


def _store(product: Path, make: Callable[[Path], None]) -> None:
    entry = product.parent
    with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=entry.parent) as scratch:
        draft = Path(scratch, "entry")
        draft.mkdir(mode=0o700)
        make(draft)
        (draft / _CHECKSUM).write_text(_digest(draft / product.name))
        for name in (product.name, _CHECKSUM):
            with open(draft / name, "rb") as file:
                os.fsync(file.fileno())
        try:
            draft.rename(entry)
        except OSError:
            if not _intact(product):
                # Mending the files one by one never takes a good library from under a reader.
                entry.chmod(0o700)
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
        cached = _trusted(root)
        if cached and not _intact(product):
            _store(product, make)
    except OSError:
        cached = False
    except BuildError as error:
        if "No space left" not in str(error):
            raise
        cached = False
    if cached:
        yield product
        return
    with contextlib.ExitStack() as stack:
        try:
            private = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX)))
            make(private)
        except OSError as error:
            raise BuildError(
                f"neither {root} nor the temporary folder can hold a kernel ({error}). "
                "Set KERNELGEN_CACHE_DIR to a folder of your own with free space."
            ) from error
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
