"""The commands and their options. The docstrings are the help text."""

import re
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from nearkin import __version__
from nearkin.readers.errors import InputError, quoted
from nearkin.studies.settings import Metric, Settings, Weights

app = App(
    name="nearkin",
    help="k-nearest neighbours: a whole study from one command.",
    version=__version__,
    default_parameter=Parameter(negative=()),
)

# The command line as it was typed, which `main` supplies for the report.
Typed = Annotated[str, Parameter(parse=False)]


@app.command
def demo(*, out: Path = Path("nearkin-demo"), typed: Typed) -> None:
    """Study the handwritten digits that come with scikit-learn.

    Parameters
    ----------
    out
        Folder for the report, the results and the test predictions.
    """
    from nearkin.cli.running import run_and_report
    from nearkin.readers.digits import read_digits

    run_and_report(read_digits, None, Settings(target="digit"), out, typed)


@app.command
def study(
    data: Path,
    /,
    *,
    target: str | None = None,
    group: str | None = None,
    ignore: list[str] | None = None,
    keep: list[str] | None = None,
    images: Path | None = None,
    image_column: str | None = None,
    textbook: bool = False,
    k: int | None = None,
    k_range: str = "1:500",
    metric: Metric = "euclidean",
    weights: Weights = "uniform",
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None,
    decimal: Literal["point", "comma"] | None = None,
    seed: int = 0,
    out: Path = Path("nearkin-study"),
    typed: Typed,
) -> None:
    """Train and test a classifier on a table, or on the images that it lists, and write a report.

    Give a column by its name, or by its number counted from 1.

    Parameters
    ----------
    data
        A table in delimited text, such as CSV.
    target
        Column of labels. By default the one called target, label or class, or else the last.
    group
        Column whose equal values stay on one side of every split, or "none". By default an id
        column that repeats, if there is one.
    ignore
        Column to leave out of the features. Repeat the option for several.
    keep
        Column to use although it looks like an id, a row number or free text. Repeatable.
    images
        Folder of images. Their pixels are then the only features.
    image_column
        Column that names each row's image, with or without its extension.
    textbook
        Follow the classic recipe: no scaling, and k = 5.
    k
        Number of neighbours. By default it is chosen by leave-one-out.
    k_range
        Values of k for the curves and the choice, as LOW:HIGH.
    metric
        Distance between rows.
    weights
        Equal votes, or votes weighted by 1 / distance.
    header
        Whether the first row holds the columns' names. By default this is worked out.
    decimal
        The decimal mark, for a file that leaves it in doubt.
    seed
        Seed of the split.
    out
        Folder for the report, the results and the test predictions.
    """
    settings = Settings(
        target=target,
        group=group,
        ignore=tuple(ignore or ()),
        keep=tuple(keep or ()),
        images=images,
        image_column=image_column,
        textbook=textbook,
        k=k,
        k_range=_parse_range(k_range),
        metric=metric,
        weights=weights,
        seed=seed,
    )

    from nearkin.cli.running import run_and_report
    from nearkin.readers.delimited import read_delimited

    run_and_report(lambda: read_delimited(data, header, decimal), data, settings, out, typed)


def _parse_range(text: str) -> tuple[int, int]:
    ends = re.fullmatch(r"(\d+)[:-](\d+)", text.strip())
    if ends is None:
        raise InputError(f"--k-range takes LOW:HIGH, as in 1:500, not {quoted(text)}.")
    return int(ends[1]), int(ends[2])
