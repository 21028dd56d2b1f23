"""MkDocs hooks that put `ADRs/` on the site, although it lies outside `docs/`.

Links between the two folders are written to work in the repository, and are adjusted here.
"""

import re
from pathlib import Path

from mkdocs.structure.files import File

RECORDS = Path(__file__).parents[1] / "ADRs"


def on_files(files, config):
    index = ["# Decision records\n"]
    for path in sorted(RECORDS.glob("*.md")):
        text = path.read_text(encoding="utf-8")
        files.append(File.generated(config, f"ADRs/{path.name}", content=text))
        title = text.partition("\n")[0].removeprefix("# ")
        index.append(f"- [{title}]({path.name})")
    files.append(File.generated(config, "ADRs/index.md", content="\n".join(index)))


def on_page_markdown(markdown, **_):
    markdown = markdown.replace("](../docs/", "](../")
    markdown = markdown.replace("../ADRs)", "../ADRs/index.md)")
    return re.sub(r"\]\(\.\./((\.\./)*ADRs/)", r"](\1", markdown)
