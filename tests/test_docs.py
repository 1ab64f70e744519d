"""The Python examples of the manual and the docstrings run, and the manual's links lead somewhere."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import lapeig_gpu

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.filterwarnings("ignore::lapeig_gpu.DisconnectedGraphWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page):
    exec("\n".join(examples(page)), {})


def test_docstring_examples_give_what_they_show():
    public, runner = {name: getattr(lapeig_gpu, name) for name in lapeig_gpu.__all__}, doctest.DocTestRunner()
    for item in public.values():
        for docstring in doctest.DocTestFinder().find(item, globs=public | {"np": np}):
            runner.run(docstring)
    assert runner.tries > 10 and not runner.failures


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)
