"""Save and load nearkin's objects, as records of data and settings from a closed list of kinds."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from nearkin.saving import container
from nearkin.saving.records import FunctionNeeded, Restorer, to_record
from nearkin.utils.devices import checked_device
from nearkin.utils.memory import TooLarge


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
    container.write(to_record(obj, type(obj).__name__, is_top=True), Path(path), type(obj).__name__)


def load(
    path: str | PathLike[str],
    *,
    metric: Callable[..., float] | None = None,
    device: str = "cpu",
    mmap: bool = False,
) -> Any:
    """Read what `save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path
    metric : function, optional
        If the metric was your own function, pass it again.
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where the model searches, whichever it was saved from.
    mmap : bool, default=False
        Leave the rows in the file, which must then not be changed in place while the object is in
        use. By default they are read, and the file may go.
    """
    checked_device(device)
    try:
        return Restorer(metric, device).restore(container.read(Path(path), mmap))
    except (FunctionNeeded, TooLarge, container.FileFormatError):
        raise
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise container.FileFormatError(f"{path} does not hold a valid model: {error!r}") from error
