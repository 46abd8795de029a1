"""Run the examples on a page of the manual, in their order and in the current folder."""

import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec
from os.path import expandvars
from pathlib import Path

import nearkin

ROOT = Path(__file__).parents[1]


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run_examples(page):
    """Return how many ran. Of shell lines, those of nearkin and Dask do; CI itself runs `make`."""
    text, names, count = page.read_text(encoding="utf-8").replace("8786", _free_port()), {}, 0
    with ExitStack() as servers:
        for language, example in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(example, names)
                count += 1
                continue
            for line in example.replace("\\\n", "").splitlines():
                program, *arguments = map(expandvars, shlex.split(line, comments=True))
                if program == "dask":
                    server = subprocess.Popen([sys.executable, "-m", "dask", *arguments[:-1]])
                    servers.enter_context(server)
                    servers.callback(server.terminate)
                elif program == "nearkin" and (
                    "--embedding" not in line or find_spec("transformers")
                ):
                    assert import_module("nearkin.cli").main(arguments) == 0, line
                    count += 1
    return count


# The rest of the public names are scikit-learn's own, and a module.
OWN_NAMES = [
    name
    for name in nearkin.__all__
    if getattr(getattr(nearkin, name), "__module__", "").startswith("nearkin")
]
