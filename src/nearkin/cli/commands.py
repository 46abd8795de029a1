"""The commands and their options. The docstrings are the help text."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from nearkin import __version__
from nearkin.features.options import ColumnOptions, FeatureOptions, Scale
from nearkin.jobs.options import USUAL_MAX_DISTANCE, NeighborOptions, PredictOptions
from nearkin.readers.options import ReadOptions
from nearkin.studies.audit.options import AuditOptions
from nearkin.studies.settings import Settings
from nearkin.utils.errors import InputError

app = App(
    name="nearkin",
    help="k-nearest neighbours: a whole study from one command, and the library's jobs on files.",
    version=__version__,
    default_parameter=Parameter(negative_iterable=(), show_default=False),
)

# The command line as it was typed, which `main` supplies for the report.
Typed = Annotated[str, Parameter(parse=False)]
_FLAT = Parameter(name="*")
_MAY_BE_DASH = Parameter(allow_leading_hyphen=True)
_COUNT = Parameter(validator=validators.Number(gte=1))
Out = Annotated[
    Path | None,
    Parameter(
        help="File to write, such as .csv, .xlsx, .jsonl or .parquet. By default, CSV is printed."
    ),
]
Device = Annotated[str, Parameter(help="Where to search: cpu or cuda.")]
Scheduler = Annotated[
    str | None,
    Parameter(help="Address of a Dask scheduler. The data and --out are then folders of Parquet."),
]


@app.command
def demo(*, out: Path = Path("nearkin-demo"), device: Device = "cpu", typed: Typed) -> None:
    """Study the handwritten digits that come with scikit-learn.

    Parameters
    ----------
    out
        Folder for the report, the model, the results and the test predictions.
    """
    from nearkin.cli.warmup import compiling_for_a_study

    with compiling_for_a_study():
        from nearkin.cli.demo import read_digits
        from nearkin.cli.running import run_and_report

        run_and_report(read_digits(), Settings(target="digit", device=device), out, typed)


@app.command
def study(
    data: Path,
    /,
    *,
    out: Path = Path("nearkin-study"),
    settings: Annotated[Settings | None, _FLAT] = None,
    typed: Typed,
) -> None:
    """Find the best model for a table, images or documents, test it, and write a report.

    Give a column by its name, or by its number counted from 1. What you do not fix is chosen by
    cross-validation.

    Parameters
    ----------
    data
        A table (CSV, Excel, Parquet, JSON, ARFF, NumPy and more), or a folder with a subfolder of
        images or documents for each class.
    out
        Folder for the report, the model, the results and the test predictions. By default
        nearkin-study.
    """
    from nearkin.cli.warmup import compiling_for_a_study

    with compiling_for_a_study():
        from nearkin.cli.running import run_and_report

        run_and_report(data, settings or Settings(), out, typed)


@app.command
def predict(
    model: Path,
    data: Annotated[Path, _MAY_BE_DASH],
    /,
    *,
    out: Out = None,
    options: Annotated[PredictOptions | None, _FLAT] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    read_options: Annotated[ReadOptions | None, _FLAT] = None,
) -> None:
    """Apply a saved model to new rows, in their order. Columns are matched by name.

    Parameters
    ----------
    model
        A study's model.nearkin, or a saved classifier or regressor.
    data
        A table of any length, - for standard input, an image, or a folder of images or documents.
    """
    from nearkin.cli.running import stream
    from nearkin.jobs.predict import load_model, predict_file

    options, read_options = options or PredictOptions(), read_options or ReadOptions()
    inputs = [model, data, options.images]
    if scheduler is not None:
        from nearkin.jobs.distributed import connected, predict_parts

        loaded = load_model(model, device)
        with connected(scheduler, out, inputs) as folder:
            predict_parts(loaded, data, read_options, options, folder)
        return
    stream(
        out,
        inputs,
        lambda progress: predict_file(
            load_model(model, device), data, read_options, options, progress
        ),
    )


@app.command
def update(
    model: Path,
    data: Annotated[Path | None, _MAY_BE_DASH] = None,
    /,
    *,
    out: Path,
    remove: tuple[int, ...] = (),
    images: Path | None = None,
    read_options: Annotated[ReadOptions | None, _FLAT] = None,
) -> None:
    """Add labelled rows to a model, or make it forget some, without learning it again.

    Parameters
    ----------
    model
        A study's model.nearkin.
    data
        New rows with their targets, or - for standard input.
    out
        File for the new model.
    remove
        Number of a training row to forget, as predict --neighbors gives it. Repeatable.
    images
        Folder of the images that the table lists.
    """
    from nearkin.cli.progress import shown_progress
    from nearkin.cli.running import show_notes
    from nearkin.jobs.predict import update as update_model
    from nearkin.report.tables import check_not_an_input
    from nearkin.saving.container import kind_in

    check_not_an_input(out, [model, data, images])
    if out.exists() and not kind_in(out):
        raise InputError(f"{out} is not a model, so it is kept. Change --out.")
    with shown_progress() as progress:
        notes = update_model(
            model, data, remove, out, read_options or ReadOptions(), images, progress
        )
    show_notes(notes)


@app.command
def neighbors(
    data: Path,
    /,
    *,
    out: Out = None,
    options: Annotated[NeighborOptions | None, _FLAT] = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    feature_options: Annotated[FeatureOptions | None, _FLAT] = None,
) -> None:
    """List each row's nearest rows.

    Parameters
    ----------
    data
        A table, or a folder of images or documents.
    """
    from nearkin.cli.running import job, show_notes
    from nearkin.jobs import neighbors
    from nearkin.readers.sources import read_list_or_table

    options, feature_options = options or NeighborOptions(), feature_options or FeatureOptions()
    queries = options.queries
    if scheduler is not None:
        from nearkin.jobs.distributed import connected, neighbor_parts

        if options.scale != "none":
            raise InputError("--scale does not go with --scheduler. See --metric seuclidean.")
        if options.query or options.id:
            raise InputError("--query and --id do not go with --scheduler.")
        with connected(scheduler, out, [data, queries]) as folder:
            asked = queries, options.k or 5, options.metric
            show_notes(neighbor_parts(data, *asked, feature_options, device, folder))
        return
    with job(out, data, queries, feature_options.images) as (progress, finish):
        table = read_list_or_table(data, feature_options)
        finish(neighbors.neighbors(table, options, feature_options, device, progress))


@app.command
def audit(
    data: Path,
    /,
    *,
    out: Out = None,
    report: Path | None = None,
    options: Annotated[AuditOptions | None, _FLAT] = None,
) -> None:
    """Find the rows that are probably mislabelled, the duplicates and the outliers.

    Parameters
    ----------
    data
        A table, or a folder of images or documents.
    report
        HTML file for the top findings, each beside its neighbours.
    """
    from nearkin.cli.running import job
    from nearkin.jobs.audit import audited

    options = options or AuditOptions()
    with job(out, data, options.test, options.images) as (progress, finish):
        finish(audited(data, options, out, report, progress))


@app.command
def match(
    left: Path,
    right: Path,
    /,
    *,
    out: Out = None,
    on: tuple[str, ...] = (),
    max_distance: float = USUAL_MAX_DISTANCE,
    one_to_one: bool = False,
    read_options: Annotated[ReadOptions | None, _FLAT] = None,
) -> None:
    """Find each left row's counterpart in the right table, by short text such as names.

    Parameters
    ----------
    left
        The table whose rows are to be matched.
    right
        The table to search.
    on
        Column to compare, or LEFT:RIGHT if its names differ. Repeatable. By default the columns of
        text or codes that both tables have, or else each one's only such column.
    max_distance
        A row with nothing so near stays unmatched. From 0 to 1, and by default 0.75.
    one_to_one
        Match a right row only once. The nearest pairs are served first.
    """
    from nearkin.cli.running import job
    from nearkin.jobs.match import matches
    from nearkin.readers.sources import read_list_or_table

    with job(out, left, right) as (progress, finish):
        ours, theirs = (
            read_list_or_table(path, read_options or ReadOptions()) for path in (left, right)
        )
        finish(matches(ours, theirs, on, max_distance, one_to_one, progress))


@app.command
def outliers(
    data: Path,
    /,
    *,
    out: Out = None,
    method: Literal["kth", "mean", "lof", "mahalanobis"] = "kth",
    k: Annotated[int | None, _COUNT] = None,
    contamination: float = 0.1,
    id: tuple[str, ...] = (),
    metric: str | None = None,
    scale: Scale = "standard",
    device: Device = "cpu",
    feature_options: Annotated[FeatureOptions | None, _FLAT] = None,
) -> None:
    """Score how far each row stands apart from the others.

    Parameters
    ----------
    data
        A table, or a folder of images or documents.
    method
        The distance to the k-th neighbour (the default), the mean distance, the local outlier
        factor, or the Mahalanobis distance from the centre.
    k
        Number of neighbours. By default a tenth of the rows, up to 100; for lof, 20.
    contamination
        Share of the rows to flag. By default 0.1.
    id
        Column to carry through to the output. Repeatable.
    metric
        Distance between rows. By default euclidean, cosine for text, or dtw for a .ts file.
    scale
        How numbers are scaled. By default they are standardised.
    """
    from nearkin.cli.running import job
    from nearkin.jobs import neighbors, outliers
    from nearkin.readers.sources import read_table

    feature_options = feature_options or FeatureOptions()
    with job(out, data, feature_options.images) as (progress, finish):
        table = read_table(data, feature_options)
        ids = [table.column(name) for name in id]
        feature_options = neighbors.without_ids(table, ids, feature_options)
        vectors = neighbors.vectors_of(table, feature_options, scale, metric, device, progress)
        finish(outliers.outliers(vectors, method, k, contamination, device, ids))


@app.command
def impute(
    data: Path,
    /,
    *,
    out: Out = None,
    k: Annotated[int | None, _COUNT] = None,
    weights: str = "uniform",
    scale: Literal["standard", "minmax", "robust", "none"] = "standard",
    column_options: Annotated[ColumnOptions | None, _FLAT] = None,
) -> None:
    """Fill a table's gaps from each row's nearest rows.

    Parameters
    ----------
    data
        A table.
    k
        Number of neighbours. By default 5, or half the rows of a tiny table.
    weights
        Weight of each neighbour: uniform (the default) or distance.
    scale
        How numbers are scaled, in the distance only. By default they are standardised.
    """
    from nearkin.cli.running import job
    from nearkin.jobs import impute
    from nearkin.readers.sources import read_table
    from nearkin.rules.tables.imputation import ImputeParams

    column_options, params = (
        column_options or ColumnOptions(),
        ImputeParams(k or 5, weights).checked(),
    )
    with job(out, data) as (_, finish):
        table = read_table(data, column_options, for_rewriting=True)
        params = params._replace(k=k or min(5, max(2, len(table) // 2)))
        finish(impute.impute(table, column_options, params, None if scale == "none" else scale))


@app.command
def recommend(
    data: Path,
    /,
    *,
    out: Out = None,
    user: str | None = None,
    item: str | None = None,
    rating: str | None = None,
    for_: Annotated[tuple[str, ...], Parameter(name="--for")] = (),
    n: Annotated[int, _COUNT] = 10,
    k: Annotated[int, _COUNT] = 20,
    kind: Literal["item", "user"] = "item",
    read_options: Annotated[ReadOptions | None, _FLAT] = None,
) -> None:
    """List items that each user has not had yet, best first.

    Parameters
    ----------
    data
        A table with a row for each time that a user had or rated an item, or a basket a line.
    user
        Column of users. By default it is found by its name.
    item
        Column of items. By default it is found by its name.
    rating
        Column of ratings, or "none". By default it is found by its name.
    for_
        User to recommend for. Repeatable. By default, all.
    n
        Length of each list. By default 10.
    k
        Number of neighbours. By default 20.
    kind
        Whether to use the neighbours of items (the default) or of users.
    """
    from nearkin.cli.running import job
    from nearkin.jobs import recommend
    from nearkin.readers.sources import read_interactions

    columns = {"user": user, "item": item, "rating": rating}
    with job(out, data) as (_, finish):
        finish(
            recommend.recommend(
                read_interactions(data, read_options or ReadOptions()),
                columns,
                list(for_),
                n,
                kind,
                k,
            )
        )


@app.command
def warmup(*saved: Path, metric: tuple[str, ...] = ()) -> None:
    """Compile now what a first run would, as when a container image is built.

    With no arguments, this is for studies, the estimators, and batches under the usual metrics.

    Parameters
    ----------
    saved
        Saved models or indexes, to compile what those need, for single queries too.
    metric
        Metric whose engines to compile. Repeatable.
    """
    from nearkin.cli.progress import shown_progress
    from nearkin.cli.warmup import warm_up

    with shown_progress() as progress:
        warm_up(saved, metric, progress)


@app.command(version_flags=[])
def run(script: Path, /, *arguments: Annotated[str, _MAY_BE_DASH]) -> None:
    """Run a Python script with nearkin in place of scikit-learn's neighbour classes.

    Parameters
    ----------
    script
        The script, which needs no change.
    arguments
        Its own arguments.
    """
    from nearkin.cli.scripts import run_patched

    run_patched(script, arguments)
