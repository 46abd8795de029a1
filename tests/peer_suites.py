"""Run the tests that other libraries install, with our classes in place of theirs."""

import os
import re
import subprocess
import sys

from examples import ROOT


def assert_only_documented_failures(modules, expected, page, folder):
    """`expected` has the tests that fail, by the topic in the page's table of differences."""
    options = ["-q", "-p", "stand_in_plugin", "-p", "no:cacheprovider", "--tb=no", "-rfE"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *modules],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 500
    assert not re.findall(r"^ERROR .*", result.stdout, re.MULTILINE)
    failed = set(re.findall(r"FAILED \S*::(\w+)", result.stdout))
    assert failed == {name for names in expected.values() for name in names}
    manual = (ROOT / "docs" / page).read_text("utf-8")
    assert [topic for topic in expected if f"| {topic} |" not in manual] == []
