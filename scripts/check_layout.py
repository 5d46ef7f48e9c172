"""Checks that files lie in known top-level folders, and that each folder includes only those beneath it.

Usage: check_layout.py FILE...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = {"kernels", "core", "dist", "optim", "data", "layers"}

# What each folder may include besides itself.
USES = {
    "kernels": set(),
    "core": {"kernels"},
    "dist": {"kernels", "core"},
    "optim": {"kernels", "core"},
    "data": {"kernels", "core"},
    "layers": {"kernels", "core", "dist"},
    "apps": LIBRARY,
    "tests": LIBRARY | {"apps"},
}
FOLDERS_WITHOUT_CODE = {"docs", "cmake", "scripts", ".ci"}
EXAMPLES = "apps/examples"  # A project of its own, with headers of its own.

INCLUDE = re.compile(r'\s*#\s*include\s*(?:<wick/(?P<folder>[^/>]+)/|(?P<quoted>"))')


def problems(path: Path) -> Iterator[str]:
    folder = path.parts[0]
    if len(path.parts) > 1 and folder not in USES.keys() | FOLDERS_WITHOUT_CODE:
        yield f"{path}: {folder}/ is not one of wick's top-level folders"
    if folder not in USES or path.suffix not in {".h", ".cpp", ".cu"}:
        return
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        if include and include["quoted"] and path.is_relative_to(EXAMPLES):
            continue
        if include and (include["quoted"] or ".." in line[include.end() :].partition(">")[0]):
            yield f"{path}:{number}: includes read <wick/folder/file.h>"
        elif include and include["folder"] not in USES[folder] | {folder}:
            yield f"{path}:{number}: {folder}/ may not include {include['folder']}/"


if __name__ == "__main__":
    sys.exit("\n".join(problem for name in sys.argv[1:] for problem in problems(Path(name))) or None)
