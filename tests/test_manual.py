"""The manual's links, contents and caveats. `./dev docs` checks the links on the site too."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
PAGES = [
    PROJECT / "README.md",
    *PROJECT.glob("docs/**/*.md"),
    *PROJECT.glob("ADRs/*.md"),
]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(PROJECT)))
def test_every_link_has_its_page_and_heading(page):
    links = re.findall(r"\]\((?!https?:)(.*?)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("contents", ["README.md", "docs/index.md"])
def test_each_table_of_contents_lists_every_page(contents):
    contents = PROJECT / contents
    pages = [page for page in PROJECT.glob("docs/**/*.md") if page != contents]
    links = [f"({page.relative_to(contents.parent)})" for page in pages]
    assert [link for link in links if link not in prose(contents)] == []


def test_the_site_loads_nothing_from_another_host(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True)
    files = [*tmp_path.glob("**/*.html"), *tmp_path.glob("**/*.css")]
    assert len(files) > len(PAGES)
    loads = r"""(?:\bsrc=|<link [^>]*href=|url\(|@import )["']?(?:https?:)?//[\w.]+"""
    assert [found for file in files for found in re.findall(loads, file.read_text())] == []


def test_only_the_readme_and_bring_up_say_that_nothing_has_run_on_a_robot():
    caveat = r"(?i)\b(no|not|none|nothing|never|nobody)\b[^.|]*\breal\s+(robot|board|duck)\b"
    counts = {page.name: len(re.findall(caveat, prose(page))) for page in PAGES}
    assert {name: count for name, count in counts.items() if count} == {
        "README.md": 1,
        "bring-up.md": 1,
    }
