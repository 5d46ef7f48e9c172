"""The parts of the reference that nobody types: the programs' help, and an index of what Doxygen found."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

# Where Doxygen's pages lie, from those of docs/reference.
API = "../../api"


def help_of(*command: str | Path) -> str:
    return subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout


def flags(programs: Path) -> Iterator[str]:
    """A section for each command of the tool, and for each other program in a folder."""
    tool = programs / "wick"
    helps = {"wick": help_of(tool)}
    for command in re.findall(r"^  (\w+)  ", helps["wick"], re.MULTILINE):
        helps[f"wick {command}"] = help_of(tool, command)
    helps |= {program.name: help_of(program) for program in sorted(programs.glob("wick-*"))}
    for name, text in helps.items():
        yield f"## {name}\n\n```text\n{text.strip()}\n```\n"


class Reference:
    """What Doxygen's tag file says of its pages."""

    def __init__(self, tag_file: Path) -> None:
        self.compounds = list(ElementTree.parse(tag_file).getroot())

    def header_pages(self) -> dict[str, str]:
        """Each installed header's page, by the header's path in the repository."""
        pages = {}
        for file in (compound for compound in self.compounds if compound.get("kind") == "file"):
            path = file.findtext("path", "") + file.findtext("name", "")
            pages[path.rpartition("/include/wick/")[2].removeprefix("wick/")] = file.findtext("filename", "")
        return pages

    def index(self) -> Iterator[str]:
        """Every name with a link, so that the site's search finds it."""
        yield f"## Index of names\n\n[The reference]({API}/files.html) can also be read header by header.\n"
        for compound in sorted(self.compounds, key=lambda each: each.findtext("name", "")):
            links = {
                member.findtext("name"): f"{member.findtext('anchorfile')}#{member.findtext('anchor')}"
                for member in compound.findall("member")
            }
            kind, name = compound.get("kind"), compound.findtext("name")
            # A file has members of its own only if they are in no namespace, as in the C interface.
            if kind in {"namespace", "class", "struct"} or name == "predict.h":
                yield f"### [`{name}`]({API}/{compound.findtext('filename')})\n"
                yield ", ".join(f"[`{member}`]({API}/{place})" for member, place in links.items()) + "\n"
