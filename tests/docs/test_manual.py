"""The manual's examples run and print what it shows, and its links resolve. `python docs/generate.py` updates it."""

import inspect
import re

import pytest
from generate import MANUAL_PAGES, PAGES, R_DENSITIES, README, ROOT, render_page

import thetahat as th

LINK_PATTERN = re.compile(r"\]\(([\w./]*)(?:#([\w-]+))?\)")


def list_anchors(page):
    """The anchors that GitHub generates from the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_matches_generated_text(page):
    assert page.read_text(encoding="utf-8") == render_page(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for relative_path, anchor in LINK_PATTERN.findall(page.read_text(encoding="utf-8")):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)


def test_readme_links_to_every_page():
    readme = README.read_text(encoding="utf-8")
    assert [page.name for page in MANUAL_PAGES if f"(docs/{page.name})" not in readme] == []


def test_api_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    public_names = list(th.__all__)
    for name in th.__all__:
        value = getattr(th, name)
        if inspect.isclass(value) and not issubclass(value, th.Error):
            public_names += [member for member in dir(value) if not member.startswith("_")]
    assert [name for name in public_names if not re.search(rf"`{name}\b", reference)] == []


def test_r_table_has_every_family():
    assert R_DENSITIES.keys() == th.families().keys()
