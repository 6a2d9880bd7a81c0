"""Every link between the pages leads to a file, and to a heading in it."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    counts = Counter(re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings)
    return {f"{name}-{n}" if n else name for name, count in counts.items() for n in range(count)}


def links(page):
    targets = re.findall(
        r'\]\(([^)\s]+)\)|<img src="([^"]+)"', re.sub(r"`[^`\n]*`", "", prose(page))
    )
    return [link or image for link, image in targets if "://" not in link]


def broken_links(page):
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert not list(broken_links(page))


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("## `.wts` files\n```\n# code\n```\n[a](#wts-files) [b](a.md#code) [c](b.md)")
    assert list(broken_links(page)) == ["a.md#code", "b.md"]


def test_the_readme_links_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(PAGES[0])}
    assert not set(PAGES[1:]) - linked
