"""Replace a file in one step, so that a failure leaves the old one whole."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` once it is whole and on disk."""
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path  # a pipe or a device
        return
    path = path.resolve()  # A link goes on pointing at the file.
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    with TemporaryDirectory(dir=path.parent, prefix=".nearkin-") as folder:
        (staged := Path(folder, path.name)).touch()
        # The file holds the user's rows, so it stays as private as the one that it replaces.
        permissions = (path if path.exists() else staged).stat().st_mode & 0o777
        yield staged
        with staged.open("r+b") as file:
            os.fsync(file.fileno())
        staged.chmod(permissions)
        staged.replace(path)
