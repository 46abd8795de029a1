"""What the user asks of an audit. This imports nothing heavy, since `--help` reads it."""

from dataclasses import dataclass
from pathlib import Path

from nearkin.features.options import FeatureOptions
from nearkin.studies.settings import Task, check_choices


@dataclass(frozen=True, kw_only=True)
class AuditOptions(FeatureOptions):
    """What to audit.

    Parameters
    ----------
    target
        Column of labels or quantities to check. By default none, or a folder's subfolders.
    task
        Whether the target holds classes or quantities. By default this is worked out.
    test
        File or folder of test rows, to find those with a copy in the data.
    device
        Where to search: cpu or cuda.
    """

    target: str | None = None
    task: Task | None = None
    test: Path | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_choices(self)
