import re
from pathlib import Path

import numpy as np
import pytest
from examples import OWN_NAMES, ROOT, run_examples
from PIL import Image

from nearkin.readers.media import embeddings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Small files in the shape of those that the manual names but the project does not ship."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARKIN_DATA", str(tmp_path))
    monkeypatch.setattr(embeddings, "cache_folders", lambda _: [tmp_path])
    monkeypatch.setattr("nearkin.jobs.distributed._PATIENCE", 500)  # Workers may be slow to start.
    Path("ham10000/images").mkdir(parents=True)
    rng, lines = np.random.default_rng(0), ["lesion_id,image_id,dx"]
    for i in range(24):
        Image.fromarray(rng.integers(0, 256, (9, 9, 3), np.uint8)).save(f"ham10000/images/i{i}.jpg")
        lines.append(f"l{i // 2},i{i},{['nv', 'mel'][i // 12]}")
    Path("ham10000/HAM10000_metadata.csv").write_text("\n".join(lines))
    rows = (f"{mass:.1f},{['Adelie', 'Gentoo'][int(mass > 4.5)]}" for mass in rng.uniform(3, 6, 40))
    Path("penguins.csv").write_text("\n".join(["mass,species", *rows]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_run_and_links_lead_somewhere(page, stand_ins):
    text = page.read_text(encoding="utf-8")
    # The tests of the GPU run the first of these, and the benchmarks the second.
    if page.name not in ("gpu.md", "recipes.md"):
        assert run_examples(page) >= text.count("```python")
    for link in re.findall(r"\]\(([\w./-]+\.(?:md|png))", text):
        assert (page.parent / link).exists(), link


def test_the_reference_lists_every_public_name():
    listed = re.findall(r":: nearkin\.(\w+)\n", (ROOT / "docs" / "api.md").read_text("utf-8"))
    assert sorted(listed) == sorted(OWN_NAMES)
