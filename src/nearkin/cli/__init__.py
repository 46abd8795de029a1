"""The `nearkin` command: options, progress and messages.

Only `commands` is imported up front, and it loads the rest on use, so that `--help` is quick.
"""

import gc
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from cyclopts import CycloptsError

from nearkin.cli import commands
from nearkin.cli.streams import tell
from nearkin.utils.errors import InputError, MissingExtra

_BAD_INPUT, _INTERRUPTED = 2, 130


def run() -> None:
    """The entry point."""
    if sys.argv[1:2] == ["run"] and sys.argv[2:] and Path(sys.argv[2]).exists():
        # The script's arguments, errors and exit status are its own, so nothing here sees them.
        return commands.run(Path(sys.argv[2]), *sys.argv[3:])
    # Imports and rows make millions of objects and few cycles. Searching them takes a second.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    if status == _INTERRUPTED:
        os._exit(status)  # Files are in order by now, and a thread may be deep in a library.
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        command, bound, ignored = commands.app.parse_args(
            arguments, print_error=False, exit_on_error=False
        )
        typed = {"typed": shlex.join(["nearkin", *arguments])} if "typed" in ignored else {}
        command(*bound.args, **bound.kwargs, **typed)
    except CycloptsError as error:
        return _fail(f"{error} See nearkin --help.")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (InputError, MissingExtra) as error:
        return _fail(str(error))
    except MemoryError:
        return _fail("The data does not fit in memory.")
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _fail(message: str) -> int:
    tell(f"nearkin: {message}")
    return _BAD_INPUT
