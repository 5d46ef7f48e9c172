"""Prints the README's chart as SVG, from the tables of a page.

Usage: chart.py PAGE
A comment above a table adds a row to the chart: <!-- chart: THE ROW'S LABEL = THE COLUMN'S HEADING -->
Each number in that column becomes a dot, except the one in the table's row "Geometric mean".
"""

import html
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MARKED_TABLE = re.compile(r"<!-- chart: (.+) = (.+) -->\n(?=(?:<!--.*\n)*((?:\|.*\n)+))")
NUMBER = re.compile(r"\d+(?:\.\d+)?")
LEFT, PLOT_WIDTH, RIGHT, TOP, ROW = 370, 300, 180, 44, 28
FASTER, SLOWER = "#2f6fb3", "#d9730d"


@dataclass
class Row:
    label: str
    ratios: list[float]
    mean: float


def rows_of(page: str) -> Iterator[Row]:
    for label, heading, table in MARKED_TABLE.findall(page):
        headings, _, *lines = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
        cells = {line[1]: line[headings.index(heading)] for line in lines}
        mean = float(cells.pop("Geometric mean"))
        yield Row(label, [float(number) for cell in cells.values() for number in NUMBER.findall(cell)], mean)


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}" fill="#222">{html.escape(words)}</text>'


def chart(rows: list[Row]) -> Iterator[str]:
    """The axis is logarithmic, so twice as slow lies as far from 1 as twice as fast."""
    exponents = [0, *(math.log2(ratio) for row in rows for ratio in row.ratios)]
    low, high = math.floor(min(exponents)), math.ceil(max(exponents))

    def place(ratio: float) -> float:
        return round(LEFT + PLOT_WIDTH * (math.log2(ratio) - low) / (high - low), 1)

    bottom = TOP + ROW * len(rows)
    size = f'width="{LEFT + PLOT_WIDTH + RIGHT}" height="{bottom + 26}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield f'<rect {size} fill="white"/>'
    yield text(
        LEFT + PLOT_WIDTH / 2, 20, "wick's speed on two CPU cores, in multiples of the peer's", "middle"
    )
    for tick in (2.0**exponent for exponent in range(low, high + 1)):
        yield f'<path d="M{place(tick)} {TOP - 6}V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>'
        yield text(place(tick), bottom + 12, f"{tick:g}", "middle")
    for number, row in enumerate(rows):
        y = TOP + ROW * number + ROW // 2
        least, most = min(row.ratios), max(row.ratios)
        yield text(LEFT - 12, y, row.label, "end")
        yield f'<path d="M{place(least)} {y}H{place(most)}" stroke="#aaa"/>'
        for ratio in row.ratios:
            yield f'<circle cx="{place(ratio)}" cy="{y}" r="4" fill="{FASTER if ratio >= 1 else SLOWER}"/>'
        yield text(LEFT + PLOT_WIDTH + 12, y, f"{least:.2f} to {most:.2f}, mean {row.mean:.2f}", "start")
    yield "</svg>"


if __name__ == "__main__":
    print(*chart(list(rows_of(Path(sys.argv[1]).read_text(encoding="utf-8")))), sep="\n")
