"""Draws the lines that `compare.py speed` prints as an SVG bar chart.

python compare.py speed --bin build/bin | python plot.py > docs/speed.svg
"""

import html
import math
import re
import sys
from collections.abc import Iterator

LEFT, TOP, WIDTH, ROW, BAR = 150, 50, 480, 44, 15
PEERS = {"plain": "#d9730d", "tuned": "#2f6fb3"}


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{html.escape(words)}</text>'


def chart(rows: list[tuple[str, ...]]) -> Iterator[str]:
    most = math.ceil(max(float(ratio) for row in rows for ratio in row[1:]))
    bottom = TOP + ROW * len(rows)
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 30}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    yield f'<rect {size} fill="white"/>'
    yield text(LEFT, 25, "wick's speed, in multiples of")
    for place, (peer, colour) in enumerate(PEERS.items()):
        yield text(LEFT + 210 + 110 * place, 25, f"{peer} PyTorch", colour=colour)
    for tick in range(most + 1):
        x = LEFT + WIDTH * tick / most
        yield f'<path d="M{x:.0f} {TOP - 8}V{bottom}" stroke="{"#555" if tick == 1 else "#ddd"}"/>'
        yield text(x, bottom + 18, str(tick), "middle")
    for number, (app, *ratios) in enumerate(rows):
        yield text(LEFT - 10, TOP + ROW * number + BAR + 4, app, "end")
        for place, (ratio, colour) in enumerate(zip(ratios, PEERS.values(), strict=True)):
            y, length = TOP + ROW * number + (BAR + 1) * place, WIDTH * float(ratio) / most
            yield f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'
            yield text(LEFT + length + 5, y + BAR - 3, ratio)
    yield "</svg>"


if __name__ == "__main__":
    found = re.findall(
        r"^(\S+): \S+ ms a step, ([\d.]+)x plain, ([\d.]+)x tuned", sys.stdin.read(), re.MULTILINE
    )
    if not found:
        sys.exit("plot.py: the standard input has no results of `compare.py speed`")
    print(*chart(found), sep="\n")
