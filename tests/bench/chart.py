"""Draws the medians of the rows that have peers, as bars on a logarithmic scale."""

import math
import statistics
from collections.abc import Mapping

from .harness import Costs, Row

# The row, its figure, and a heading.
PANELS = [
    ("warm", "", "run one command, daemon running"),
    ("cold", "", "run one command, no daemon"),
    ("failure", "", "one task fails, until all are gone"),
    ("batch", "", "a batch of true, for each item"),
    ("output", "", "500 MB to a log"),
    ("idle", "PSS", "memory for 300 idle tasks"),
]
WIDTH, HEIGHT, LABEL, LONGEST = 400, 150, 95, 220


def panel(row: Row, figure: str, heading: str, costs: Costs) -> str:
    unit = row.units.get(figure, row.unit)
    medians = {
        name: statistics.median(values) * unit.scale for name, values in costs[figure].items()
    }
    origin = min(medians.values()) / 2
    parts = [f'<text y="20" font-weight="bold">{heading}</text>']
    for place, (name, value) in enumerate(sorted(medians.items(), key=lambda entry: entry[1])):
        y = 32 + 22 * place
        length = LONGEST * math.log(value / origin) / math.log(max(medians.values()) / origin)
        colour = "#1f6feb" if name == "tether" else "#afb8c1"
        parts += [
            f'<text y="{y + 12}">{name}</text>',
            f'<rect x="{LABEL}" y="{y}" width="{length:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{LABEL + length + 5:.0f}" y="{y + 12}">{value:.3g} {unit.name}</text>',
        ]
    return "\n".join(parts)


def draw(rows: Mapping[str, Row], results: Mapping[str, Costs]) -> str:
    drawn = [
        panel(rows[name], figure, heading, results[name])
        for name, figure, heading in PANELS
        if name in results
    ]
    height = HEIGHT * math.ceil(len(drawn) / 2) + 20
    placed = "\n".join(
        f'<g transform="translate({10 + WIDTH * (i % 2)} {HEIGHT * (i // 2)})">\n{text}\n</g>'
        for i, text in enumerate(drawn)
    )
    return f"""<svg xmlns="http://www.w3.org/2000/svg" width="{2 * WIDTH}" height="{height}"
 font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{placed}
<text x="10" y="{height - 8}" fill="#57606a">Medians. Shorter is better. Each panel has its own
 logarithmic scale.</text>
</svg>
"""
