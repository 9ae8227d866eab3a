"""The ratios as a small SVG: a row for each feature, and on it a dot for each input and interface."""

import math
from collections import defaultdict
from html import escape

from bench.outcome import Outcome

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 120, 530, 50, 20
FASTER, SLOWER, FAINT = "#1a6fb0", "#c8401e", "#666"


def draw(outcomes: list[Outcome]) -> str:
    features: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for outcome in outcomes:
        feature, _, shape = outcome.job.partition("/")
        for each in outcome.comparisons():
            if each.speed:
                features[feature].append((each.speed, ", ".join(filter(None, (shape or "TPC-H", each.variant)))))
    powers = [0.0, 1.0, *(math.log2(speed) for dots in features.values() for speed, _ in dots)]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    bottom = TOP + ROW * len(features)

    def x(speed: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(speed) - low) / (high - low), 1)

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(
            10,
            20,
            "Bucketry's speed against the fastest peer, a dot for each input and interface",
            'font-weight="bold"',
        ),
        text(RIGHT + 16, TOP - 8, "Worst case", f'fill="{FAINT}"'),
    ]
    for power in range(low, high + 1):
        at, label = x(2.0**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        parts.append(f'<path d="M{at} {TOP}V{bottom}" stroke="{"#ddd" if power else "#000"}"/>')
        parts.append(text(at, TOP - 8, label, f'text-anchor="middle" fill="{FAINT}"'))
    for number, (feature, dots) in enumerate(sorted(features.items(), key=lambda item: min(item[1]))):
        y, (worst, where) = TOP + ROW * number + ROW // 2, min(dots)
        parts.append(text(LEFT - 12, y + 4, feature, 'text-anchor="end"'))
        parts += [
            f'<circle cx="{x(speed)}" cy="{y}" r="4" fill="{FASTER if speed >= 1 else SLOWER}" opacity=".6"/>'
            for speed, _ in dots
        ]
        parts.append(text(RIGHT + 16, y + 4, f"{worst:.2f}x {where}", f'fill="{FAINT}"'))
    size = f'width="{WIDTH}" height="{bottom + 10}" viewBox="0 0 {WIDTH} {bottom + 10}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">', *parts, "</svg>\n"]
    )


def text(x: float, y: float, words: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'
