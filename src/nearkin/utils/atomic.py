"""Replace files only once the new ones are whole, so that a failure leaves the old ones."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Give a hidden folder inside `parent`, and remove it afterwards."""
    if not parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(parent))
    # On Windows, `mkdtemp` makes an owner-only access list, which files keep when they move out.
    # `chmod` leaves that list alone, and elsewhere keeps the unfinished files private.
    (folder := parent / f".nearkin-{uuid4().hex[:12]}").mkdir()
    try:
        folder.chmod(folder.stat().st_mode & 0o7700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def replacing(*paths: Path) -> Iterator[list[Path]]:
    """Give paths to write to, which take the places of `paths` once all are whole and on disk.

    Old and new files never stand together, and the last path exists only while all the others do.
    """
    if len(paths) == 1 and paths[0].exists() and not (paths[0].is_file() or paths[0].is_dir()):
        yield [*paths]  # a pipe or a device
        return
    targets = [path.resolve() for path in paths]  # A link goes on pointing at the file.
    with ExitStack() as stack:
        try:
            staged = [stack.enter_context(staging_folder(t.parent)) / t.name for t in targets]
            modes = [*map(_permissions, targets, staged, strict=True)]
            yield staged
            for new, mode in zip(staged, modes, strict=True):
                with new.open("r+b") as file:
                    os.fsync(file.fileno())
                new.chmod(mode)
        except OSError as error:
            if error.errno is None:
                raise
            raise OSError(error.errno, error.strerror, os.path.commonpath(paths)) from error
        if len(targets) == 1:
            staged[0].replace(targets[0])
        else:
            swap(list(zip(staged, targets, strict=True)))


def _permissions(target: Path, staged: Path) -> int:
    """The file holds the user's rows, so it stays as private as the one that it replaces."""
    staged.touch()
    return (target if target.exists() else staged).stat().st_mode & 0o777


def swap(moves: list[tuple[Path, Path]]) -> None:
    """Move staged files or folders to their targets, after the old ones have all left.

    A failure undoes the moves. Only a killed process can stop among them, a few system calls long.
    """
    leaving = [(old, new.with_name(f"earlier {new.name}")) for new, old in moves if old.exists()]
    steps, begun = [*reversed(leaving), *moves], 0
    try:
        for source, target in steps:
            begun += 1
            source.replace(target)
    except BaseException:
        for source, target in reversed(steps[:begun]):
            if not source.exists():
                target.replace(source)
        raise
