"""The error for input that the user can put right, and help with wording it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Data, a file or an option cannot be used. The message names the cause and, if known, the fix.

    The command prints only these as bad input. Any other error is a bug, and shows its traceback.
    """


def quoted(text: str, limit: int = 60) -> str:
    """Quote a user's text, cut short and with control characters made visible."""
    return repr(text if len(text) <= limit else text[: limit - 1] + "…")


def listed(items: Sequence[object], limit: int = 5) -> str:
    """Join the first few items and count the rest."""
    shown = ", ".join(
        quoted(item) if isinstance(item, str) else str(item) for item in items[:limit]
    )
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """Put a number before a regular noun: '1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class MissingExtra(ImportError):
    """A feature needs packages that the base install lacks."""


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import into a message with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{feature} needs {error.name}, which is in the {extra} extra. In a clone of nearkin,"
            f' run: pip install ".[{extra}]"'
        ) from error
