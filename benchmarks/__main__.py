"""Prints talweg's speed beside its peers': python -m benchmarks [ROW ...]"""

import argparse
import importlib
import sys

from benchmarks.harness import ROWS, duration, prepare_bytecode

for module in (
    "passes",
    "epochs",
    "training",
    "fits",
    "many",
    "whole_array",
    "recurrences",
    "structured",
    "wide",
    "processes",
    "bootstrap",
):
    importlib.import_module(f"benchmarks.{module}")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("rows", nargs="*", help=f"all by default: {', '.join(ROWS)}")
names = parser.parse_args().rows or list(ROWS)
if unknown := set(names) - set(ROWS):
    parser.error(f"no such row: {', '.join(unknown)}")

prepare_bytecode()
print("| row | talweg | peers | ratio | target | note |\n|---|---|---|---|---|---|")
failed = False
for name in names:
    function, target = ROWS[name]
    race = function()
    times = {
        who: duration(seconds) + " (wrong answer)" * (who in race.wrong)
        for who, seconds in sorted(race.seconds.items(), key=lambda item: item[1])
    }
    ours, peers = times.pop("talweg"), ", ".join(f"{who} {time}" for who, time in times.items())
    verdict = f"{target}x" + ", missed" * (not race.ratio >= target)
    print(
        f"| {name} | {ours} | {peers} | {race.ratio:.1f}x | {verdict} | {race.note} |", flush=True
    )
    failed |= "talweg" in race.wrong
sys.exit(failed)
