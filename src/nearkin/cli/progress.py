"""Progress on standard error: bars in a terminal, plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import rich.progress
from rich.console import Console

from nearkin.cli.streams import tell
from nearkin.utils.progress import Advance, Progress

_LINES_PER_STAGE = 4


@contextmanager
def shown_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _plain_lines
        return
    columns = (
        "{task.description}",
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    with rich.progress.Progress(*columns, console=console, refresh_per_second=4) as bars:
        yield lambda stage, total: partial(bars.advance, bars.add_task(stage, total=total))


def _plain_lines(stage: str, total: int) -> Advance:
    tell(f"{stage}...")
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        if total > 100 and done * _LINES_PER_STAGE // total > before * _LINES_PER_STAGE // total:
            tell(f"{stage}: {done:,} of {total:,}")

    return advance
