"""Every column's role, and the sets of features that a study can choose among."""

from dataclasses import dataclass, replace
from pathlib import Path

from nearkin.features.column_types import MANY_VALUES, ColumnUse, left_out, use_of, with_a_target
from nearkin.features.extract import Parts, Source
from nearkin.features.options import ColumnOptions, FeatureOptions, option
from nearkin.features.places import place_columns
from nearkin.features.sequence_roles import series_parts, string_column, with_only
from nearkin.features.series import FORMS, held_series, in_words, is_list_of_numbers
from nearkin.features.steps.categorical import MOST_CODES
from nearkin.readers.cells import are_dates
from nearkin.readers.formats import folders
from nearkin.readers.inference.times import date_order
from nearkin.readers.media.images import find_images, is_file_below
from nearkin.readers.table import Table
from nearkin.search.metrics.capabilities import capabilities_of
from nearkin.utils.errors import InputError, counted, listed, quoted

View = tuple[str, ...]  # the names of some parts

_MOST_CHARACTERS_FOR_LETTERS = 2_000_000


@dataclass(frozen=True)
class Roles:
    uses: list[ColumnUse]
    parts: Parts
    views: list[View]  # the plainest first
    notes: list[str]

    @property
    def sources(self) -> list[Source]:
        return [source for sources in self.parts.values() for source in sources]


def named_columns(table: Table, options: ColumnOptions) -> dict[str, str]:
    """Return, for each column that the user gave a treatment, the option that names it."""
    named: dict[str, str] = {}
    for role in ("ignore", "number", "category", "text", "keep"):
        for name in map(table.column, getattr(options, role)):
            if named.setdefault(name, role) != role and (role != "keep" or named[name] == "ignore"):
                raise InputError(
                    f"Column {quoted(name)} is given two roles that exclude each other."
                )
    return named


def assign_roles(
    table: Table,
    options: FeatureOptions,
    settled: list[ColumnUse],
    finds_images: bool = True,
    textbook: bool = False,
    metric: str | None = None,
    takes_names: bool = False,
    has_dates: bool = False,
) -> Roles:
    """`settled` has the columns that are no features: the target, the group and the time.

    With `takes_names`, text of a word or two that seldom repeats is a feature too. With
    `has_dates`, dates are features though there is no target.
    """
    named, uses = named_columns(table, options), {use.name: use for use in reversed(settled)}
    for name, use in uses.items():
        is_harmless = named.get(name) == "ignore" and use.role != "target"
        if name in named and not is_harmless and use.role != "time":
            raise InputError(f"Column {quoted(name)} is given two roles that exclude each other.")
    targets = {use.name for use in settled if use.role == "target"}
    if listing := _image_column(table, options, targets, named) if finds_images else None:
        uses[listing] = ColumnUse(listing, "image", "It names each row's image.")
    elif table.holds == "documents":
        uses[folders.TEXT] = ColumnUse(folders.TEXT, "text", "Each file's content.")
        uses[folders.FILE] = left_out(folders.FILE, "A file's name is no feature.")
    for name in table.columns:
        role = named.get(name)
        if role in ("number", "category", "text"):
            uses[name] = ColumnUse(name, role, f"Named by {option(role)}.")  # type: ignore[arg-type]
        elif name in uses:
            continue
        elif role == "ignore":
            uses[name] = left_out(name, "Named by --ignore.")
        elif listing and role is None:
            uses[name] = left_out(name, "Only the images are features, unless --keep names more.")
        else:
            uses[name] = use_of(table, name, keep=role == "keep")
    ordered = [uses[name] for name in table.columns]
    if takes_names:
        ordered = [
            replace(use, role="text") if use.reason.startswith(MANY_VALUES) else use
            for use in ordered
        ]
    kind, taken = capabilities_of(metric).sequences, {use.name for use in settled}
    if kind == "strings":
        return _string_roles(table, [u for u in ordered if u.name not in taken], ordered, named)
    if metric == "haversine":
        return _place_roles(table, ordered, named)
    is_asked = bool(kind or options.window is not None or options.features in FORMS)
    # Lists of unequal lengths may be anything. With no other feature, they must be series.
    unsettled = [use for use in ordered if use.name not in taken]
    is_asked |= all(use.role == "left out" for use in unsettled) and any(
        is_list_of_numbers(table, use.name) for use in unsettled
    )
    free = [
        use.name
        for use in ordered
        if use.name not in taken and named.get(use.name) != "ignore" and not use.identifies
    ]
    may_look = bool(targets) and not (textbook or listing or options.features or takes_names)
    series = series_parts(table, free, is_asked) if is_asked or may_look or table.matrices else {}
    if series and (is_asked or held_series(table)):
        return _series_roles(table, ordered, series, options, metric)
    if (learns := bool(targets) and not textbook) or has_dates:
        ordered = [with_a_target(table, use) for use in ordered]
    parts = _parts(table, ordered, named, options, learns) | series
    if learns:
        _add_learned_parts(parts, table, ordered)
    views = _views(parts, options, textbook)
    parts = {
        name: parts[name]
        for name in parts
        if name == "encoded" or any(name in view for view in views)
    }
    return Roles(
        ordered, parts, views, [] if listing or table.holds else _notes(table, ordered, named)
    )


def _string_roles(
    table: Table, free: list[ColumnUse], uses: list[ColumnUse], named: dict[str, str]
) -> Roles:
    """The words and letters are for finding copies, and for a study's rivals."""
    column = string_column(table, free, named, "--metric levenshtein")
    uses = with_only(uses, [column], "text", "Compared letter for letter.")
    parts = {kind: [Source(kind, column)] for kind in ("strings", "words", "letters")}
    return Roles(uses, parts, [("strings",)], [] if table.holds else _notes(table, uses, named)[:1])


def _place_roles(table: Table, uses: list[ColumnUse], named: dict[str, str]) -> Roles:
    columns = place_columns(uses)
    uses = with_only(uses, columns, "number", "A coordinate of the place.")
    parts = {"columns": [_column_source(name, "number", named) for name in columns]}
    note = "Latitude {}, longitude {}. Distances are angles: times 6,371 they are kilometres."
    return Roles(uses, parts, [("columns",)], [note.format(*map(quoted, columns))])


def _series_roles(
    table: Table, uses: list[ColumnUse], parts: Parts, options: FeatureOptions, metric: str | None
) -> Roles:
    if options.window is not None and metric not in (None, "dtw"):
        raise InputError(f"--window is for --metric dtw, and not for {metric}.")
    if options.features not in (None, *FORMS):
        raise InputError(f"For series, --features takes one of {listed([*FORMS])}.")
    if (source := parts["series"][0]).detail:
        uses = with_only(uses, source.detail, "number", "A step of the series.")
    elif not held_series(table):
        uses = with_only(uses, [source.column], "series", "A series in each cell.")
    forms = [options.features] if options.features else [*FORMS]
    parts = {form: parts[form] for form in forms}
    notes = [*_notes(table, uses, {}), *([in_words(source.detail)] if source.detail else [])]
    return Roles(uses, parts, [(form,) for form in forms], notes)


def _image_column(
    table: Table, options: FeatureOptions, targets: set[str], named: dict[str, str]
) -> str | None:
    if table.holds:
        return folders.FILE if table.holds == "images" else None
    if options.image_column is not None:
        if (listing := table.column(options.image_column)) in targets:
            raise InputError(f"Column {quoted(listing)} cannot be both the target and the images.")
        return listing
    others = [name for name in table.columns if name not in targets and name not in named]
    if options.images is None:
        folder = table.folder
        return next(
            (
                n
                for n in others
                if folder
                and not table.was_numbers(n)
                and any(is_file_below(folder, c) for c in table.cells(n).head(20))
            ),
            None,
        )
    distinct = [name for name in others if table.cells(name).n_unique() > len(table) / 2]
    if len(fitting := [n for n in distinct if _lists_images(table, n, options.images)]) != 1:
        raise InputError(
            f"Say with --image-column which column names the images in {options.images}."
        )
    return fitting[0]


def _lists_images(table: Table, column: str, folder: Path) -> bool:
    try:
        return bool(find_images(table, column, folder))
    except InputError:
        return False


def _parts(
    table: Table,
    uses: list[ColumnUse],
    named: dict[str, str],
    options: FeatureOptions,
    learns: bool,
) -> Parts:
    def names(role: str) -> list[str]:
        return [use.name for use in uses if use.role == role]

    parts: Parts = {
        "columns": [
            _column_source(use.name, use.role, named)
            for use in uses
            if use.role in ("number", "category")
        ]
        + [_date_source(table, name) for name in names("date")],
        **{
            kind: [Source(kind, n) for n in names("image")]
            for kind in ("pixels", "descriptors", "grey")
        },
        **{kind: [Source(kind, n) for n in names("text")] for kind in ("words", "letters")},
        "sparse": [Source("sparse", name) for name in names("sparse")],
    }
    if (learns and parts["columns"]) or not any(parts.values()):
        parts["columns"] += _time_sources(table, uses, named)
    if not any(parts.values()):
        why = [f"{quoted(u.name)}: {u.reason}" for u in uses if u.role in ("left out", "time")]
        raise InputError(
            " ".join([f"{table.name} has no column to use as a feature.", *why[:5]])
            + " Features are numbers, categories, text or, with --images, the images that it lists."
        )
    size = sum(table.cells(name).str.len_bytes().sum() for name in names("text"))
    if size > _MOST_CHARACTERS_FOR_LETTERS and options.features is None:
        del parts["letters"]
    if (model := options.embedding) is not None:
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        role = "image" if names("image") else "text"
        parts["embedding"] = [Source(f"{role} embedding", name, model) for name in names(role)]
        if not parts["embedding"]:
            raise InputError(
                "--embedding needs images or a column of text. See --text and --images."
            )
    return {name: sources for name, sources in parts.items() if sources}


def _add_learned_parts(parts: Parts, table: Table, uses: list[ColumnUse]) -> None:
    """A title that repeats is a category too."""
    encoded = [Source("telling words", source.column) for source in parts.get("words", [])]
    for use in uses if "columns" in parts or encoded else ():
        count = table.cells(use.name).n_unique() if use.role in ("text", "category") else 0
        if MOST_CODES * (use.role == "category") < count < len(table) / 2:
            encoded.append(Source("many categories", use.name))
    if encoded and "columns" in parts:
        parts["encoded"] = encoded


def _column_source(name: str, role: str, named: dict[str, str]) -> Source:
    return Source("loose number" if named.get(name) == "number" else role, name)


def _time_sources(table: Table, uses: list[ColumnUse], named: dict[str, str]) -> list[Source]:
    """The column that orders the split has a trend and cycles too, if it holds dates."""
    return [
        _date_source(table, use.name)
        for use in uses
        if use.role == "time"
        and named.get(use.name) != "ignore"
        and (table.type_of(use.name) == "time" or are_dates(table.cells(use.name)).all())
    ]


def _date_source(table: Table, name: str) -> Source:
    return Source("date", name, detail=table.dates or date_order(table, name))


def _views(parts: Parts, options: FeatureOptions, textbook: bool) -> list[View]:
    if options.features is not None:
        wanted = options.features.lower().replace(",", "+").replace(" ", "").split("+")
        if not set(wanted) <= set(parts):
            raise InputError(
                f"For this data, --features takes any of {listed([*parts], 9)}, joined by +."
            )
        return [tuple(name for name in parts if name in wanted)]
    if textbook:
        plain = (
            ("columns", "embedding")
            if "embedding" in parts
            else ("columns", "grey", "words", "sparse")
        )
        return [tuple(name for name in parts if name in plain)]
    views: list[View] = [
        (name,) for name in ("pixels", "descriptors", "words", "letters", "sparse") if name in parts
    ]
    if "descriptors" in parts and "words" in parts:
        views.append(("descriptors", "words"))
    if "embedding" in parts:
        views += [
            ("embedding",),
            ("descriptors" if "descriptors" in parts else "words", "embedding"),
        ]
    if "columns" not in parts:
        return views
    joined = [("columns", *view) for view in views]
    # Beside images, the user has named the columns, and so they stay.
    forms = [(form,) for form in FORMS if form in parts]
    return joined if "pixels" in parts else [("columns",), *views, *joined, *forms]


def _notes(table: Table, uses: list[ColumnUse], named: dict[str, str]) -> list[str]:
    """Sum up the decisions that the user did not ask for."""
    decisions = {
        "left out": "Not used as features",
        "category": "Read as categories",
        "text": "Read as free text",
        "date": "Read as dates (--time would test on the latest rows)",
    }
    unread = {name: len(table.numbers(name)[1]) for name in named if named[name] == "number"}
    return [
        f"In {quoted(name)}, {counted(count, 'cell')} of other text than numbers counted as gaps."
        for name, count in unread.items()
        if count
    ] + [
        f"{what}: {listed(names)}."
        for role, what in decisions.items()
        if (names := [use.name for use in uses if use.role == role and use.name not in named])
    ]
