"""The manual's code runs, its links lead somewhere, and the reference is current."""

import re
from pathlib import Path

import pytest

from tests import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_the_code_runs(page, python):
    Path("page.py").write_text(
        f"{code_of(page)}\nif __name__ == '__main__':\n    print('reached the end')"
    )
    assert python("page.py").endswith("reached the end\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_documented():
    assert [name for name, _, text in reference.entries() if not text] == []
    assert reference.PAGE.read_text() == reference.render(), "run `python -m tests.reference`"
