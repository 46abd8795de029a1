import numpy as np
import pytest

from nearkin import Index
from nearkin.utils import memory

VERSIONS = {
    "0::/pod/app": ("", "memory.max", "memory.current", "inactive_file", "max"),
    "4:memory:/pod/app": (
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file", 2**63,
    ),
}  # fmt: skip


@pytest.mark.parametrize("limited", ["", "pod", "pod/app"])
@pytest.mark.parametrize("line", VERSIONS)
def test_a_containers_limit_is_seen(line, limited, tmp_path, monkeypatch):
    root, limit, usage, cache, no_limit = VERSIONS[line]
    for group in ("", "pod", "pod/app"):
        (folder := tmp_path / root / group).mkdir(exist_ok=True)
        (folder / limit).write_text(f"{100_000_000 if group == limited else no_limit}\n")
        (folder / usage).write_text("70000000\n")
        (folder / "memory.stat").write_text(f"anon 5\n{cache} 20000000\n")
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_bytes() == 50_000_000
    with pytest.raises(MemoryError, match="is free"):
        Index(np.zeros((3000, 1))).search(None, 2000)
