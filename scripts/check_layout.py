"""Checks that files lie in known top-level folders, and that each includes only what it may.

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
    "python": LIBRARY | {"apps"},
    "tests": LIBRARY | {"apps"},
}
# The trainer's folders. Each may include those before it, and the public headers but for its two ways in.
TRAINER_FOLDERS = ["loop", "support", "hub", "datasets", "store", "console", "cli"]
# Within those limits, what the files under a path may not include.
FORBIDDEN = {
    f"apps/trainer/{folder}": (
        "apps/trainer/app.h",
        "apps/trainer/fit.h",
        *(f"apps/trainer/{later}/" for later in TRAINER_FOLDERS[place + 1 :]),
    )
    for place, folder in enumerate(TRAINER_FOLDERS)
} | {
    "apps/trainer": ("apps/tool/", "apps/bench/"),
    "core/engine": ("core/ops/",),
    "dist/transport": ("dist/bucketer.h", "dist/data_parallel.h"),
}
# The top of the trainer has only its public headers and their sources.
TRAINER = Path("apps/trainer")
MOST_AT_TRAINERS_TOP = 25
FOLDERS_WITHOUT_CODE = {"docs", "cmake", "scripts", ".ci"}
EXAMPLES = "apps/examples"  # A project of its own, with headers of its own.

INCLUDE = re.compile(r'\s*#\s*include\s*(?:<wick/(?P<header>(?P<folder>[^/>]+)/[^>]*)|(?P<quoted>"))')


def problems(path: Path) -> Iterator[str]:
    folder = path.parts[0]
    if len(path.parts) > 1 and folder not in USES.keys() | FOLDERS_WITHOUT_CODE:
        yield f"{path}: {folder}/ is not one of wick's top-level folders"
    if path.parent == TRAINER and sum(file.is_file() for file in TRAINER.iterdir()) > MOST_AT_TRAINERS_TOP:
        yield f"{path}: {TRAINER}/ has more than {MOST_AT_TRAINERS_TOP} files at its top"
    if TRAINER in path.parent.parents and path.parts[2] not in TRAINER_FOLDERS:
        yield f"{path}: {path.parts[2]}/ is not one of the trainer's folders"
    forbidden = tuple(
        name for under, names in FORBIDDEN.items() if path.is_relative_to(under) for name in names
    )
    if path.parent == TRAINER and path.suffix == ".h":
        forbidden += tuple(f"{TRAINER}/{name}/" for name in TRAINER_FOLDERS)
    if folder not in USES or path.suffix not in {".h", ".cpp", ".cu"}:
        return
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        if include and include["quoted"] and path.is_relative_to(EXAMPLES):
            continue
        if include and (include["quoted"] or ".." in include["header"]):
            yield f"{path}:{number}: includes read <wick/folder/file.h>"
        elif include and include["folder"] not in USES[folder] | {folder}:
            yield f"{path}:{number}: {folder}/ may not include {include['folder']}/"
        elif include and include["header"].startswith(forbidden):
            yield f"{path}:{number}: {path.parent}/ may not include {include['header']}"


if __name__ == "__main__":
    sys.exit("\n".join(problem for name in sys.argv[1:] for problem in problems(Path(name))) or None)
