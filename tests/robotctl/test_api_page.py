"""`docs/reference/api.md` and `robotctl.api` against the method table."""

import re

import pytest

from protocols import table
from robotctl import api
from tests.robotctl import api_page
from tests.support.daemon import PROJECT


def test_the_page_is_up_to_date():
    fresh = (PROJECT / "docs/reference/api.md").read_text(encoding="utf-8") == api_page.render()
    assert fresh, "run: .venv/bin/python -m tests.robotctl.api_page > docs/reference/api.md"


def test_every_row_is_listed_ours_are_marked_and_every_link_has_a_target():
    page = api_page.render()
    for row in (*table.METHODS.values(), *table.EVENTS.values()):
        assert f"| `{row.name}`{' †' if row.ours else ''} |" in page
    anchors = [title.replace(".", "").lower() for title in re.findall(r"^### (.*)", page, re.M)]
    assert sorted(set(re.findall(r"\]\(#(\w+)\)", page))) == sorted(anchors)


def test_scripts_can_import_every_namespace():
    assert all(getattr(api, name).__name__.endswith(name) for name in table.NAMESPACES)
    with pytest.raises(AttributeError, match="robot"):
        api.robto  # noqa: B018
