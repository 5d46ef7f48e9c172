"""Lays out the site's pages as they lie in the repository, and writes Zensical's settings.

Usage: gather_pages.py FOLDER
It runs in the repository's root. FOLDER has wick in installed/, and Doxygen's output. The pages link to files
as they would on a git host. On the site, a link to an installed header leads to its reference, and one to any
other file leads to a page that shows it. A missing file is an error here, and Zensical checks the anchors.
"""

import json
import os
import re
import shutil
import sys
from pathlib import Path

from generated import Reference, flags

README = Path("README.md")
# A link's target, unless it lies in code.
LINK = re.compile(r"(?ms)^```.*?^```|`[^`\n]*`|(?<=\]\()(?P<target>[^)#:\s]+)(?=[)#])")
# The README's list of a part's pages. These lists are the site's menu.
PART = re.compile(r"^- \*\*(\w+):\*\* (\[.*)", re.MULTILINE)


class Site:
    def __init__(self, folder: Path) -> None:
        self.pages = folder / "pages"
        reference = Reference(folder / "names.xml")
        self.headers = reference.header_pages()
        self.generated = {"names": reference.index(), "flags": flags(folder / "installed/bin")}

    def write(self, path: Path, text: str) -> None:
        (self.pages / path).parent.mkdir(parents=True, exist_ok=True)
        (self.pages / path).write_text(text, encoding="utf-8")

    def place_of(self, file: Path) -> Path:
        """Where a file of the repository is on the site. It is put there if it is no page."""
        if file.suffix == ".md":
            return file
        if str(file) in self.headers:
            return Path("api", self.headers[str(file)])
        if file.suffix == ".svg":
            (self.pages / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, self.pages / file)
            return file
        page = Path("files", f"{file}.md".lstrip("."))
        self.write(page, f"# {file}\n\n`````{file.suffix[1:]}\n{file.read_text(encoding='utf-8')}`````\n")
        return page

    def add(self, page: Path) -> None:
        def relink(link: re.Match[str]) -> str:
            if not link["target"]:
                return link[0]
            file = Path(os.path.normpath(page.parent / link["target"]))
            if not file.is_file():
                sys.exit(f"{page} links to {link['target']}, which is no file")
            return os.path.relpath(self.place_of(file), page.parent)

        text = LINK.sub(relink, page.read_text(encoding="utf-8"))
        text = re.sub(r"<!-- generated: (\w+) -->", lambda name: "\n".join(self.generated[name[1]]), text)
        self.write(page, text)


def menu(pages: list[Path]) -> list[object]:
    lists = PART.findall(README.read_text(encoding="utf-8"))
    parts = {part: re.findall(r"\]\((.+?)\)", links) for part, links in lists}
    for page in pages:
        if not any(str(page) in listed for listed in parts.values()):
            sys.exit(f"{page} is missing from the lists at the end of {README}")
    return [{"Home": str(README)}, *({part: listed} for part, listed in parts.items())]


if __name__ == "__main__":
    out = Path(sys.argv[1])
    site = Site(out)
    sources = [Path("CHANGELOG.md"), *Path("docs").rglob("*.md")]
    for source in [README, *sources]:
        site.add(source)
    settings = Path(__file__).with_name("mkdocs.yml").read_text()
    (out / "mkdocs.yml").write_text(f"{settings}nav: {json.dumps(menu(sources))}\n")
