"""Turns the manual's C++ samples into sources, whose #line directives point back at the pages.

Usage: samples.py FOLDER FEATURES PAGE...
Writes the sources into FOLDER, and prints them as a CMake list. FEATURES is such a list too.

How to write a sample. A ```cpp block is the body of a function, with its #include lines lifted out. It may
use what surroundings.h declares: wick's namespace, `model`, `optimizer`, `loader`, `device` and `epoch`.
A block with `int main(` is a whole program instead, and a ```cuda block a whole .cu file. Those two get no
surroundings. Comments, which a rendered page doesn't show, say the rest:

    <!-- given: Tensor x; void train_on(const data::Batch&); -->
        Declarations for the page's later samples. It may span lines, and hold #include lines.
    <!-- sample: declarations -->
        The next block is at namespace scope, where the page's later samples see it.
    <!-- sample: file kernels/op/op.h -->
        The next block is a whole file. Any sample can include such a header, as <wick/kernels/op/op.h>.
    <!-- sample: needs MPI -->
        The next block is compiled only in builds with MPI; or with CUDA, or the trainer.
    <!-- sample: table -->
        In the next table's column "wick", each span of code is a statement.
    <!-- sample: save main.cpp -->
    <!-- sample: run -->
        walkthrough.py adds the next block to that file, or runs its commands. A block of C
        must be saved, since only those commands compile it.

Commas join options, as in `sample: declarations, needs CUDA`. What could hide a sample is an error: a fence
with no language or an unknown one, C++ in an indented block, or a comment that applies to nothing.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

SURROUNDINGS = Path(__file__).resolve().with_name("surroundings.h")
FEATURES = {"MPI", "CUDA", "trainer"}
OTHER_LANGUAGES = {"sh", "console", "json", "cmake", "python", "text"}

PIECE = re.compile(
    r"""^[ >]*(?P<fence>```+|~~~+)[ ]*(?P<language>.*)\n(?P<code>(?:.*\n)*?)[ >]*(?P=fence)[ ]*$
      | <!--\s*given:(?P<given>(?s:.*?))-->
      | <!--\s*sample:(?P<options>.*?)-->
      | (?P<table>(?:^\|.*\n)+)
      | (?P<stray>^[ >]*(?:```|~~~) | ^(?:[ ]{4}|\t).*(?:[;{][ ]*(?://.*)?|\#include.*)$)""",
    re.MULTILINE | re.VERBOSE,
)
INCLUDE = re.compile(r"^ *#include.*$", re.MULTILINE)


def options_of(comment: re.Match[str]) -> dict[str, str]:
    return dict(option.strip().partition(" ")[::2] for option in comment["options"].split(","))


@dataclass
class Page:
    path: Path
    features: set[str]
    # The fragments' one source, in pieces, and the samples that are files of their own.
    unit: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        """For its sources. CMakeLists.txt knows the contributors' pages by it."""
        return f"{self.path.parent.name}/{self.path.stem}"

    def located(self, line: int, code: str) -> str:
        return f'#line {line} "{self.path}"\n{code}\n'

    def add_error(self, line: int, message: str) -> None:
        self.unit.append(self.located(line, f'#error "{message}"'))

    def add_statements(self, line: int, code: str) -> None:
        for include in INCLUDE.finditer(code):
            self.unit.append(self.located(line + code.count("\n", 0, include.start()), include[0]))
        body = self.located(line, INCLUDE.sub("", code))
        self.unit.append(f"void sample_{len(self.unit)}() {{\n{body}}}\n")

    def add_block(self, line: int, language: str, code: str, options: dict[str, str]) -> None:
        if language == "c" and options.keys() == {"save"}:
            return
        if language not in {"cpp", "cuda"}:
            if options.keys() - {"save", "run"} or language not in OTHER_LANGUAGES:
                self.add_error(line - 1, f"a sample's language is cpp or cuda, not '{language}'")
            return
        needs = {*options.get("needs", "").split(), *(["CUDA"] if language == "cuda" else [])}
        if needs - FEATURES or options.keys() - {"needs", "declarations", "file", "save"}:
            self.add_error(line, "the options are declarations, file, save, and needs MPI, CUDA or trainer")
        elif needs - self.features:
            return
        elif "file" in options or language == "cuda" or "int main(" in code:
            name = options.get("file", f"line{line}.{'cu' if language == 'cuda' else 'cpp'}")
            folder = "include/wick" if name.endswith(".h") else self.folder
            self.files[f"{folder}/{name}"] = self.located(line, code)
        elif "declarations" in options:
            self.unit.append(self.located(line, code))
        else:
            self.add_statements(line, code)

    def add_table(self, line: int, table: str) -> None:
        header, _, *rows = ([cell.strip() for cell in row.split("|")] for row in table.splitlines())
        if "wick" not in header:
            self.add_error(line, "the table has no column 'wick'")
            return
        for number, row in enumerate(rows, start=line + 2):
            for code in re.findall(r"`([^`]+)`", row[header.index("wick")]):
                # In a declaration's place, `Type(name);` would declare the name, and check nothing.
                is_call = re.fullmatch(r"[\w:]+\(\w*\)", code)
                self.add_statements(number, f"(void){code};" if is_call else f"{code};")

    def read(self) -> None:
        text = self.path.read_text() + "\n"
        options: dict[str, str] = {}
        for piece in PIECE.finditer(text):
            line = text.count("\n", 0, piece.start()) + 1
            if piece["options"] is not None:
                if not re.match(r"\s*(```|\|)", text[piece.end() :]):
                    self.add_error(line, "a block or a table must follow this comment")
                options = options_of(piece)
                continue
            if piece["fence"]:
                self.add_block(line + 1, piece["language"].strip(), piece["code"], options)
            elif piece["given"] is not None:
                self.unit.append(self.located(line, piece["given"]))
            elif piece["stray"]:
                self.add_error(line, "C++ belongs in a closed cpp block, where it is compiled")
            elif options == {"table": ""}:
                self.add_table(line, piece["table"])
            elif options:
                self.add_error(line, "a table's one option is 'table'")
            options = {}
        if self.unit:
            source = f'#include "{SURROUNDINGS}"\n' + "".join(self.unit)
            self.files[f"{self.folder}/fragments.cpp"] = source


def extract(folder: Path, features: set[str], paths: list[Path]) -> list[Path]:
    """Makes the folder hold the pages' samples and nothing else, and returns those that aren't headers."""
    files = {}
    for path in paths:
        page = Page(path, features)
        page.read()
        files.update({folder / name: text for name, text in page.files.items()})
    for old in folder.rglob("*"):
        if old.is_file() and old not in files:
            old.unlink()
    for file, text in files.items():
        if not file.exists() or file.read_text() != text:  # An untouched file isn't compiled again.
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
    return [file for file in files if file.suffix != ".h"]


if __name__ == "__main__":
    sources = extract(Path(sys.argv[1]), set(sys.argv[2].split(";")), [Path(name) for name in sys.argv[3:]])
    print(*sources, sep=";", end="")
