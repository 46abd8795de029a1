"""Save and load nearkin's objects, as records of data and settings from a closed list of kinds."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from nearkin.saving.records import FunctionNeeded, Restorer, to_record
from nearkin.search.devices import checked_device
from nearkin.storage import files


def save(obj: Any, path: str | PathLike[str]) -> None:
    """Write an `Index`, an estimator or a study's model to one file.

    The file holds the training rows. An existing file is replaced only once the new one is whole.

    Examples
    --------
    >>> import nearkin, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nearkin.save(nearkin.Index([[0], [5]]), path := pathlib.Path(folder, "index.nearkin"))
    ...     nearkin.load(path)
    <Index of 2 rows, 1 columns, euclidean>
    """
    files.write(to_record(obj, type(obj).__name__, is_top=True), Path(path), type(obj).__name__)


def load(
    path: str | PathLike[str], *, metric: Callable[..., float] | None = None, device: str = "cpu"
) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    If the metric was your own function, pass it again as `metric`. The model searches on `device`,
    whichever it was saved from.
    """
    checked_device(device)
    try:
        return Restorer(metric, device).restore(files.read(Path(path)))
    except (FunctionNeeded, files.FileFormatError):
        raise
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise files.FileFormatError(f"{path} does not hold a valid model: {error!r}") from error
