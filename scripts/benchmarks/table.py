"""Runs the tools of each case in turn, and prints a Markdown table."""

import argparse
import math
import statistics
import sys

from cases import ALL, BREADTH, FORMULAS, TARGETS, Case
from launch import Failed

CASES = TARGETS | BREADTH
GROUPS = {"targets": TARGETS, "breadth": BREADTH}
EPILOG = f"""targets: {" ".join(TARGETS)}
breadth: {" ".join(BREADTH)}

A cell is a median, with the least and greatest in brackets. The peer is EZTrace, but otf2-print
for merge and one core for merge-cores. A ratio compares what Rankfold and the peer add to bare.

examples:
  scripts/bench                      every target
  scripts/bench self poll --rounds 9
  scripts/bench breadth --scale 0.1"""


def sample(case: Case, rounds: int, scale: float) -> dict[str, list[float]]:
    """Each tool's figures. A peer that fails has none."""
    measure = case.prepare(scale)
    figures: dict[str, list[float]] = {tool: [] for tool in case.tools}
    for _ in range(1 if case.once else rounds):
        for tool in list(figures):
            try:
                figures[tool].append(measure(tool))
            except Failed:
                if tool != "peer":
                    raise
                del figures[tool]
    return figures


def short(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 100 else f"{number:.3g}"


def cell(figures: list[float]) -> str:
    spread = f" ({short(min(figures))}-{short(max(figures))})" if len(figures) > 1 else ""
    return short(statistics.median(figures)) + spread


def cells(case: Case, figures: dict[str, list[float]]) -> list[str]:
    tools = [cell(figures[tool]) if tool in figures else "fails" * (tool in case.tools) for tool in ALL]
    medians = {tool: statistics.median(values) for tool, values in figures.items()}
    value = FORMULAS[case.judged_by](
        medians.get("bare", 0), medians["rankfold"], medians.get("peer", math.nan)
    )
    result = "" if math.isnan(value) else f"{case.judged_by} {short(value)}"
    verdict = (
        "" if case.limit is None else f"{short(case.limit)}: {'met' if value <= case.limit else 'MISSED'}"
    )
    return [*tools, result, verdict]


def print_row(row: list[str]) -> None:
    widths = [13, 12, 18, 18, 18, 18, 17, 12]
    print(
        "|", " | ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)), "|", flush=True
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/bench", epilog=EPILOG, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=["targets"], help="cases, or groups of them")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each tool (default: 5)")
    parser.add_argument("--scale", type=float, default=1, help="share of the usual work (default: 1)")
    options = parser.parse_args()
    names = [name for word in options.cases for name in GROUPS.get(word, [word])]
    if unknown := set(names) - set(CASES):
        parser.error(f"no case is called {min(unknown)}; --help lists them")
    if options.rounds < 1 or options.scale <= 0:
        parser.error("--rounds and --scale must be above zero")

    print_row(["case", "unit", "bare", "floor", "Rankfold", "peer", "result", "limit"])
    print_row(["---"] * 8)
    status = 0
    for name in names:
        case = CASES[name]
        try:
            print_row([name, case.unit, *cells(case, sample(case, options.rounds, options.scale))])
        except Failed as failure:
            print(f"{name} was not measured: {failure}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
