"""Runs clang-tidy on sources, many at a time.

Usage: tidy.py BUILD_FOLDER FILE...

clang-tidy spends nearly all its time in the system's headers, once for each source. So sources of one
top-level folder that share their flags are included into one unit, which reads those headers once. Where
their private names clash, the unit is split. A header is checked through the sources beside it.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Flags = tuple[str, ...]

# As in cmake/Settings.cmake, these names say that a source needs an optional library.
OPTIONAL = ("cuda", "nccl", "mpi", "gloo", "onednn")

# A run with this one check does little more than parse.
PARSE_ONLY = "--checks=-*,misc-header-include-cycle"
NOT_ENCLOSABLE = re.compile('^(namespace wick|#if|#include ")', re.MULTILINE)
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-", re.MULTILINE)


def compile_flags(build: Path) -> dict[Path, Flags]:
    """Each source's flags, without those on warnings and code generation, which are g++'s own."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        kept = [
            word for word in words[1 : words.index("-o")] if not word.startswith(("-W", "-O", "-fsanitize"))
        ]
        if f"-I{build}/include" in kept:  # Others, such as nanobind's, can't lend their flags.
            flags[Path(entry["file"]).resolve()] = tuple(kept)
    return flags


def sources_of(files: list[Path]) -> list[Path]:
    sources = {file for file in files if file.suffix != ".h"}
    for header in set(files) - sources:
        beside = [file for file in header.parent.iterdir() if file.suffix in {".c", ".cpp", ".cu"}]
        sources.update(beside or [header])
    return sorted(sources)


def units_of(sources: list[Path], flags: dict[Path, Flags]) -> list[tuple[Flags, list[Path]]]:
    """Groups the sources, largest group first. One that no target compiles gets a neighbour's flags."""
    plain = sorted(file for file in flags if file.suffix == ".cpp")
    units: dict[Flags, tuple[dict[str, None], list[Path]]] = defaultdict(lambda: ({}, []))
    for source in sources:
        if source.suffix == ".c":
            own = ("-xc", *(word for word in flags[plain[0]] if word.startswith("-I")))
        elif source in flags:
            own = flags[source]
        elif source.suffix == ".cu" or source.name.startswith(OPTIONAL) or "cudasim" in source.parts:
            if source.suffix != ".h":  # The sources that include such a header cover it.
                print(f"Skipped {os.path.relpath(source)}, which needs a library that was not found.")
            continue
        else:
            own = flags[max(plain, key=lambda file: len(os.path.commonpath([file, source])))]
        shared = (word for word in own if '="' not in word)  # One source's strings don't disturb another.
        all_flags, members = units[source.relative_to(Path.cwd()).parts[0], *shared]
        all_flags.update(dict.fromkeys(own))
        members.append(source)
    return sorted(((tuple(own), unit) for own, unit in units.values()), key=lambda item: -len(item[1]))


def unit_text(sources: list[Path]) -> Iterator[str]:
    """Among other sources, each program goes into a namespace of its own, after the headers that it needs."""
    for number, source in enumerate(sources):
        text, line = source.read_text(), f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n'
        if len(sources) == 1 or "\nint main(" not in text or NOT_ENCLOSABLE.search(text):
            yield line
            continue
        for header in re.findall("^#include <.*>", text, re.MULTILINE):
            yield f"{header}  // NOLINT(readability-duplicate-include)\n"
        yield f"namespace program_{number} {{\n{line}}}\n"


def clang_tidy(build: Path, flags: Flags, sources: list[Path], *options: str) -> tuple[bool, str]:
    """Returns whether the unit passed, and the findings."""
    # Inside the repository, the unit finds .clang-tidy.
    with tempfile.NamedTemporaryFile("w", suffix=".c" if "-xc" in flags else ".cpp", dir=build) as unit:
        unit.writelines(unit_text(sources))
        unit.flush()
        command = ["clang-tidy-19", "--quiet", *options, unit.name, "--", *flags, "-ferror-limit=0"]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    passed = result.returncode == 0
    return passed, result.stdout if passed or result.stdout else result.stderr


def findings(build: Path, flags: Flags, sources: list[Path]) -> Iterator[str]:
    parsed, errors = clang_tidy(build, flags, sources, PARSE_ONLY) if len(sources) > 1 else (True, "")
    if parsed:
        passed, output = clang_tidy(build, flags, sources)
        if not passed:
            yield output.replace(f"{build}/include/wick/", "").replace(f"{Path.cwd()}/", "")
        return
    clashing = {Path(name) for name in COMPILE_ERROR.findall(errors)}.intersection(sources)
    if len(clashing) in (0, len(sources)):
        clashing = set(sources[::2])
    yield from findings(build, flags, [source for source in sources if source not in clashing])
    yield from findings(build, flags, sorted(clashing))


def main() -> int:
    build, *files = (Path(name).resolve() for name in sys.argv[1:])
    units = units_of(sources_of(files), compile_flags(build))
    status = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for output in pool.map(lambda unit: list(findings(build, *unit)), units):
            if output:
                print(*output, sep="\n", flush=True)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
