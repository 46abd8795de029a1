"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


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
