"""Turns the blocks that pages mark with `sample: save NAME` or `sample: run` into one shell script.

A saved block is added to the end of its file. A console block's commands follow "$ ", and its other lines are
what the command above them prints, where "..." stands for any lines.
"""

import re
import shlex

from samples import PIECE, options_of

MARK = "-- the output that the manual shows --"
COMMAND = re.compile(r"^\$ (?P<command>.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
DECIMAL = re.compile(r"\d+\.\d+")


def marked_blocks(page):
    options = {}
    for piece in PIECE.finditer(page.read_text()):
        if piece["fence"]:
            yield options, piece["language"], piece["code"]
        options = options_of(piece) if piece["options"] else {}


def script_of(pages):
    """The script, and what it should print between each pair of marks."""
    lines, shown = [], []
    for options, language, code in (block for page in pages for block in marked_blocks(page)):
        if "save" in options:
            lines.append(f"printf %s {shlex.quote(code)} >> {options['save']}")
        elif "run" in options and language != "console":
            lines.append(code)
        elif "run" in options:
            for command, output in COMMAND.findall(code):
                lines += [f"echo '{MARK}'", command, f"echo '{MARK}'"] if output else [command]
                shown += [output] if output else []
    return "\n".join(lines), shown


def printed_as_shown(test, printed, shown):
    """Decimal numbers may be off by a twentieth, since a trained model's results depend on rounding."""
    for ours, theirs in zip(printed.split(f"{MARK}\n")[1::2], shown, strict=True):
        pattern = "".join(
            r"(?:.*\n)*" if line == "..." else r"(\d+\.\d+)".join(map(re.escape, DECIMAL.split(line))) + "\n"
            for line in theirs.splitlines()
        )
        found = re.fullmatch(pattern, ours)
        test.assertTrue(found, f"the manual shows\n{theirs}but the command printed\n{ours}")
        for number, wanted in zip(found.groups(), map(float, DECIMAL.findall(theirs)), strict=True):
            test.assertAlmostEqual(float(number), wanted, delta=wanted / 20, msg=ours)
