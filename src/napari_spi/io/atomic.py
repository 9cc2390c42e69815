"""All-or-nothing saving.

A save locks its name, writes into a hidden folder beside it, and moves the result into place. The
system frees the lock of a killed process, which tells later saves that its folder is left over.
Only locks and renames are needed, which FAT and network shares have too.
"""

import errno
import os
import re
import shutil
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from napari_spi.errors import SpiError, file_errors

UNFINISHED = "!UNFINISHED.txt"  # lies in a folder until all its files have been moved there

_ON_WINDOWS = os.name == "nt"
# After a colon, Windows would store the data out of sight; under a device's name, not at all.
_NOT_FOR_WINDOWS = re.compile(r'[<>:"|?*]|^(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(?=\.|$)', re.I)
_LOCK_NAME = re.compile(r"\.spi-[0-9a-f]{8}\.lock")
_PATIENCE_S = 60  # with another save to the same name
_SWEEP_SHARE = 0.05  # of the time, so that filling a large folder stays linear
_next_sweep: dict[Path, float] = {}


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden place for a file or folder, which moves to `path` only if the block succeeds.

    Files written beside it, such as a header's data, move with it. A folder replaces only an
    empty one. Of several saves without `overwrite`, at most one succeeds.
    """
    if _ON_WINDOWS and (found := _NOT_FOR_WINDOWS.search(path.name)):
        raise OSError(errno.EINVAL, f"Windows does not allow '{found[0]}' in a file's name")
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent)
    with _locked(stage := _stage(path), _PATIENCE_S):
        _check_free(path, overwrite)
        stage.mkdir()
        yield (partial := stage / path.name)
        for written in filter(Path.is_file, stage.iterdir()):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        _check_free(path, overwrite)  # other programs heed no lock
        _commit(partial, path)


@contextmanager
def saving(path: Path, suffixes: Collection[str] = (), *, overwrite: bool = True) -> Iterator[Path]:
    """As `atomic_path`, for a file with one of any `suffixes`. Each error names the file."""
    with file_errors(f"save {path.name}", SpiError):
        if suffixes and path.suffix.lower() not in suffixes:
            listed = "one of " * (len(suffixes) > 1) + ", ".join(suffixes)
            raise SpiError(f"The extension must be {listed}.")
        with atomic_path(path, overwrite=overwrite) as partial:
            yield partial


def is_taken(path: Path) -> bool:
    """Unlike `exists`, this is false for a name such as NUL.npy, which saving then refuses."""
    return path.is_file() or path.is_dir()


def destination(partial: Path) -> Path:
    """Return where a path from `atomic_path` will move to."""
    return partial.parent.with_name(partial.name)


def recover(path: Path) -> None:
    """Finish or undo a save of several files that was killed, or wait for one that is ending."""
    if _replaced(_stage(path) / path.name).exists():
        with reserved(path, _PATIENCE_S):
            pass


def reserved(path: Path, timeout_s: float) -> AbstractContextManager[None]:
    """Hold a name as a save does, or raise `TimeoutError`. Its folder must exist."""
    return _locked(_stage(path), timeout_s)


def _stage(path: Path) -> Path:
    """Its name is short, since Windows limits a path's length, and ignores case as Windows does."""
    return path.with_name(f".spi-{zlib.crc32(os.fsencode(path.name.casefold())):08x}.partial")


def _replaced(partial: Path) -> Path:
    """Return the folder that keeps the old companions of a file until the new ones are in place."""
    return partial.with_name(f"{partial.name}.replaced")


def _check_free(path: Path, overwrite: bool) -> None:
    if not overwrite and path.exists():
        cause = "It exists already; choose another name, or ask to overwrite it"
        raise FileExistsError(errno.EEXIST, cause)


def _commit(partial: Path, path: Path) -> None:
    """Move `partial` into place while it has no old companions; `_settle` brings the new ones."""
    if partial.is_dir() and path.is_dir():  # it may be open in a terminal, so it must stay
        if any(path.iterdir()):
            raise FileExistsError(errno.ENOTEMPTY, "The folder is no longer empty")
        (path / UNFINISHED).write_text("Files are missing here. Empty it and save again.", "utf-8")
        for file in sorted(partial.iterdir()):
            file.rename(path / file.name)
        (path / UNFINISHED).unlink()
        return
    if companions := [file for file in partial.parent.iterdir() if file != partial]:
        _replaced(partial).mkdir()
    for old in filter(Path.exists, map(destination, companions)):
        _move(old, _replaced(partial) / old.name)
    _move(partial, path)


def _settle(stage: Path) -> None:
    """Give a file the companions that belong to it, however far its save came, and tidy up."""
    for replaced in stage.glob("*.replaced"):
        committed = not replaced.with_suffix("").exists()
        for file in filter(Path.is_file, (stage if committed else replaced).iterdir()):
            if not stage.with_name(file.name).exists():
                _move(file, stage.with_name(file.name))
        shutil.rmtree(replaced, ignore_errors=True)
    shutil.rmtree(stage, ignore_errors=True)


def _move(source: Path, path: Path) -> None:
    try:
        source.replace(path)
    except PermissionError as error:  # Windows cannot move or replace a file that is open.
        cause = f"{path.name} is read-only or still open; close it, or choose another name"
        raise PermissionError(error.errno, cause) from error


@contextmanager
def _locked(stage: Path, timeout_s: float) -> Iterator[None]:
    """Hold `stage`, which is settled before and after."""
    import filelock  # slow to import

    path = stage.with_suffix(".lock")
    lock = filelock.FileLock(path, thread_local=False)  # a generator may end on another thread
    try:
        lock.acquire(timeout_s)
    except filelock.Timeout:
        raise TimeoutError(errno.EBUSY, "Another program is saving it right now") from None
    try:
        _settle(stage)
        yield
    finally:
        try:
            _settle(stage)
        finally:
            # Another may hold it once it is released. Only Windows then refuses to remove it.
            for step in (lock.release, path.unlink)[:: 1 if _ON_WINDOWS else -1]:
                with suppress(OSError):
                    step()


def _sweep(folder: Path) -> None:
    """Clear away what killed saves have left in `folder`."""
    if (start := time.monotonic()) < _next_sweep.get(folder, 0):
        return
    with suppress(OSError):  # a drop box takes files, but shows none
        names = os.listdir(folder)  # noqa: PTH208  many times quicker
        _next_sweep[folder] = start + (time.monotonic() - start) / _SWEEP_SHARE
        for name in filter(_LOCK_NAME.fullmatch, names):
            with suppress(OSError), _locked((folder / name).with_suffix(".partial"), 0):
                pass
