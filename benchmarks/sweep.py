"""Times many kinds of work, cold and warm, beside the peers: python -m benchmarks.sweep [WORD ...]

Only the workloads whose names hold one of the words are run, or all of them.
"""

import json
import statistics
import subprocess
import sys
import time
import warnings

from benchmarks.harness import ROOT, Race, duration, prepare_bytecode
from benchmarks.workloads import WORKLOADS


def serve(name, position):
    """In a new process: the first call of one contender, and the best of up to five more."""
    warnings.simplefilter("ignore")
    judge, contenders = WORKLOADS[name][0]()
    who, prepare = list(contenders.items())[position]
    run, times = prepare(), []
    time.sleep(0.15)
    while len(times) < 2 or (len(times) < 6 and sum(times) < 1):
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
    print(json.dumps([who, len(contenders), float(judge(answer)), times[0], min(times[1:])]))


def measure(name, position):
    code = f"from benchmarks.sweep import serve; serve({name!r}, {position})"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    return json.loads(output.splitlines()[-1])


def races(name):
    """The cold race and the warm one."""
    runs = [measure(name, 0)]
    runs += [measure(name, position) for position in range(1, runs[0][1])]
    lowest = min(cost for _, _, cost, *_ in runs if cost == cost)
    wrong = {
        who for who, _, cost, *_ in runs if not cost - lowest <= WORKLOADS[name][1] * abs(lowest)
    }
    return [Race({run[0]: run[column] for run in runs}, wrong) for column in (3, 4)]


def main(words):
    prepare_bytecode()
    print("| work | cold | ratio | best peer | warm | ratio | best peer |\n" + "|---" * 7 + "|")
    ratios = []
    for name in WORKLOADS:
        if not words or any(word in name for word in words):
            cold, warm = races(name)
            cells = [
                f"{duration(race.seconds['talweg'])} | {race.ratio:.2g}x | {race.best_peer}"
                + " (wrong answer)" * (race.best_peer in race.wrong)
                for race in (cold, warm)
            ]
            label = name.replace("_", " ") + " (WRONG ANSWER)" * ("talweg" in cold.wrong)
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
            ratios.append((cold.ratio, warm.ratio))
    cold, warm = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"| **geometric mean** | | **{cold:.1f}x** | | | **{warm:.1f}x** | |")


if __name__ == "__main__":
    main(sys.argv[1:])
