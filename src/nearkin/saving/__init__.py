"""Save and load nearkin's objects, as records of data and settings from a closed list of kinds."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from nearkin.saving import container
from nearkin.saving.restorer import FunctionNeeded, Restorer
from nearkin.utils.containers.devices import checked_device
from nearkin.utils.memory import TooLarge


def save(obj: Any, path: str | PathLike[str]) -> None:
    """Write an `Index`, an estimator or a study's model to one file.

    The file holds the training rows. An existing file is replaced only once the new one is whole.

    Parameters
    ----------
    obj : Index, estimator or a study's model
        What to save. An estimator must be nearkin's, and need not be fitted. One that holds a
        foreign object, such as a `StandardScaler` or a `weights` function, is refused before
        anything is written, and so is a model of Dask rows. Of a metric function, only the name
        is kept.
    path : str or path-like
        The file to write. By custom its name ends in ".nearkin".

    Examples
    --------
    >>> import nearkin, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nearkin.save(nearkin.Index([[0], [5]]), path := pathlib.Path(folder, "index.nearkin"))
    ...     nearkin.load(path)
    <Index of 2 rows, 1 columns, euclidean>
    """
    from nearkin.saving.records import to_record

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
    path : str or path-like
        The file to read.
    metric : callable, default=None
        If the metric was your own function, pass it again.
    device : {"cpu", "cuda", "cuda:N"}, default="cpu"
        Where the model searches, whichever it was saved from: on the processor, on a GPU, or on
        GPU number N.
    mmap : bool, default=False
        Whether to leave the rows in the file, which must then not be changed in place while the
        object is in use. If False they are read, and the file may go.

    Returns
    -------
    obj : Index, estimator or a study's model
        The object that was saved.

    Raises
    ------
    ValueError
        If the file is cut short, damaged or of a newer format, or if it needs `metric`.

    Examples
    --------
    >>> import nearkin, pathlib, tempfile
    >>> model = nearkin.KNeighborsClassifier(1).fit([[0], [5]], ["low", "high"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     nearkin.save(model, path := pathlib.Path(folder, "model.nearkin"))
    ...     nearkin.load(path).predict([[4]]).tolist()
    ['high']
    """
    checked_device(device)
    try:
        return Restorer(metric, device).whole(container.read(Path(path), mmap))
    except FunctionNeeded, TooLarge, container.FileFormatError:
        raise
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise container.FileFormatError(f"{path} does not hold a valid model: {error!r}") from error
