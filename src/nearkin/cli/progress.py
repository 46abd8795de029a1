"""Progress on standard error: bars in a terminal, plain lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import rich.progress
from rich.console import Console

from nearkin.studies.progress import Advance, Progress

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
    print(f"{stage}...", file=sys.stderr, flush=True)
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        before, done = done, done + count
        if total > 100 and done * _LINES_PER_STAGE // total > before * _LINES_PER_STAGE // total:
            print(f"{stage}: {done:,} of {total:,}", file=sys.stderr, flush=True)

    return advance
