"""The candidates of time warping: each form of the series, with the window that suits it."""

from dataclasses import replace

from nearkin.features.config import PipelineConfig
from nearkin.rules.groups import group_numbers_of
from nearkin.rules.warping import best_window
from nearkin.studies.data.dataset import Dataset
from nearkin.studies.settings import Settings
from nearkin.studies.tuning.validation import units_of
from nearkin.utils.threads import thread_count

_MOST_CELLS = 2e11  # of one candidate's searches, which is some seconds
_MEASURED = 2000  # A query's many neighbours cost as much as bounding so many rows.
_MOST_ROWS = 5000  # to choose a window on


def warped(data: Dataset, settings: Settings, form: str) -> PipelineConfig | None:
    """Return None if warping was not asked for, and would take too long."""
    config = PipelineConfig((form,), metric="dtw", window=settings.window)
    if settings.window is not None or settings.textbook:
        return config
    rows, count = data.train.take(slice(_MOST_ROWS)), len(data.train)
    series = rows.values[data.parts[form][0]]
    cells = (
        series.lengths.mean() ** 2 * series.shape[1] * count * (count + min(4 * count, _MEASURED))
    )
    widest = 100 if cells < _MOST_CELLS else int(50 * _MOST_CELLS / cells)
    if not widest and settings.metric is None:
        return None
    units, are_classes = group_numbers_of(units_of(rows)), bool(data.target.names)
    window = best_window(series, rows.y, are_classes, units, thread_count(None), max(widest, 1))
    return replace(config, window=window)
