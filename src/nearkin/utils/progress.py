"""How a study tells its caller what it is doing, since it prints nothing itself."""

from collections.abc import Callable

# Called with the number of items just finished.
Advance = Callable[[int], None]
# Called with a stage's name and number of items when it begins.
Progress = Callable[[str, int], Advance]


def no_progress(stage: str, total: int) -> Advance:
    return lambda count: None
