"""Standard output and standard error, which may be full, cut short or no longer read."""

import os
import sys
from contextlib import suppress
from typing import TextIO


def write_result(content: bytes | str) -> None:
    """Write all of it to standard output, or raise an error."""
    if sys.stdout is None:
        raise OSError("Standard output is closed. See --out.")
    if isinstance(content, str):
        # A label that the terminal cannot encode is no reason to fail a finished study.
        content = content.encode(sys.stdout.encoding or "utf-8", "backslashreplace")
    rest = memoryview(content)
    try:
        sys.stdout.flush()
        while rest:  # An unbuffered stream may take only a part, and says so only by its count.
            rest = rest[sys.stdout.buffer.write(rest) or 0 :]
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        _discard(sys.stdout)
    except OSError as error:
        _discard(sys.stdout)
        raise OSError(error.errno, error.strerror, "standard output") from error


def tell(message: str) -> None:
    """Print progress or a note on standard error. The work goes on if nobody can read it."""
    if sys.stderr is not None:
        try:
            print(message, file=sys.stderr, flush=True)
        except OSError:
            _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Python would fail again on the stream's buffer as it exits, and change the status."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
