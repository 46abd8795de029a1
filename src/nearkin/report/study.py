"""A study from Python."""

import html
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

from nearkin.features.options import Columns
from nearkin.report.files import check_destination, write_study
from nearkin.report.page import render_page
from nearkin.studies.run import Findings, run_study
from nearkin.studies.settings import Settings


@dataclass(frozen=True, repr=False)
class Study(Findings):
    """A finished study. A notebook shows it as its report.

    Attributes
    ----------
    results
        All that the report shows, with the keys of results.json as attributes.
    predictions : polars frame
        `row`, `truth` and `prediction` for each test row.
    model
        A fitted `AutoKNNClassifier` or `AutoKNNRegressor`.
    """

    _inputs: tuple[Any, ...]

    def save(self, out: str | PathLike[str]) -> None:
        """Write the report, the results, the test predictions and the model into a folder."""
        write_study(self, Path(out), self._inputs)

    def __repr__(self) -> str:
        return "\n".join([self.results.verdict.headline, *self.results.verdict.details])

    def _repr_html_(self) -> str:
        """A frame keeps the report's style and script apart from the notebook's."""
        page, style = html.escape(render_page(self.results)), "width:100%;height:40rem;border:0"
        settings = f'title="Study" sandbox="allow-scripts" style="{style}"'
        return f'<iframe {settings} srcdoc="{page}"></iframe>'


def study(
    data: Any,
    target: str | int | None = None,
    *,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Study:
    """Find the best honest k-nearest-neighbour model for some data, and test it.

    Parameters
    ----------
    data : path or data frame
        A table, or a folder with a subfolder of images or documents for each class.
    target : str or int, optional
        The column to predict, by name or by number from 1.
    out : path, optional
        A folder for the study's files. By default nothing is written.
    **options : dict
        Those of ``nearkin study``, with underscores. `test` may be a data frame too.

    Returns
    -------
    study : Study
        Its `results`, its test `predictions` and its `model`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> found = study(load_iris(as_frame=True).frame, "target")
    >>> found.results.verdict.outcome
    'better'
    """
    settings = options_from(Settings, "study", {"target": target, **options})
    data = Path(data) if isinstance(data, str | PathLike) else data
    inputs = tuple(each for each in (data, settings.test) if isinstance(each, Path))
    if out is not None:
        check_destination(Path(out), inputs)
    shown = [repr(str(data)) if isinstance(data, Path) else "frame"]
    shown += [f"{name}={value!r}" for name, value in settings.given().items()]
    found = Study(
        **vars(run_study(data, settings, command=f"nearkin.study({', '.join(shown)})")),
        _inputs=inputs,
    )
    if out is not None:
        found.save(out)
    return found


def options_from[Options](kind: type[Options], function: str, given: dict[str, Any]) -> Options:
    """Make a command's options from a Python caller's."""
    kinds = {field.name: field.type for field in fields(kind)}  # type: ignore[arg-type]
    if unknown := sorted(given.keys() - kinds.keys()):
        raise TypeError(f"{function} has no option {unknown[0]!r}; it has {', '.join(kinds)}")
    return kind(**{name: _converted(name, kinds[name], value) for name, value in given.items()})


def _converted(name: str, kind: Any, value: Any) -> Any:
    """Take the forms that are natural in Python."""
    if kind == Columns:
        return tuple(
            map(
                str,
                value if isinstance(value, list | tuple | set) else [value] * (value is not None),
            )
        )
    if name in ("test", "images") and isinstance(value, str | PathLike):
        return Path(value)
    if name in ("k_range", "features") and isinstance(value, list | tuple):
        return (":" if name == "k_range" else "+").join(map(str, value))
    return str(value) if kind == str | None and value is not None else value
