"""Times many kinds of work, beside the peers: python -m benchmarks.sweep [WORD ...]

Each is timed cold, cached and warm.
Only the workloads whose names hold one of the words are run, or all of them.
"""

import json
import statistics
import subprocess
import sys
import time
import warnings

from benchmarks import applied  # noqa: F401  (it registers its workloads)
from benchmarks.harness import ROOT, Race, duration, empty_cache, prepare_bytecode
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


def measure(name, position, environment=None):
    code = f"from benchmarks.sweep import serve; serve({name!r}, {position})"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    return json.loads(output.splitlines()[-1])


def races(name):
    """The cold race, the cached one and the warm one."""
    with empty_cache() as environment:
        runs, again = [measure(name, 0, environment)], measure(name, 0, environment)
    runs += [measure(name, position) for position in range(1, runs[0][1])]
    lowest = min(cost for _, _, cost, *_ in runs if cost == cost)
    wrong = {
        who for who, _, cost, *_ in runs if not cost - lowest <= WORKLOADS[name][1] * abs(lowest)
    }
    wrong |= {"talweg"} if again[2] != runs[0][2] else set()
    cold, warm = ({run[0]: run[column] for run in runs} for column in (3, 4))
    return [Race(seconds, wrong) for seconds in (cold, cold | {"talweg": again[3]}, warm)]


def main(words):
    prepare_bytecode()
    heads = "".join(f" {kind} | against the best peer |" for kind in ("cold", "cached", "warm"))
    print(f"| work |{heads}\n" + "|---" * 7 + "|")
    ratios = []
    for name in WORKLOADS:
        if not words or any(word in name for word in words):
            found = races(name)
            cells = [f"{duration(race.seconds['talweg'])} | {race.outcome}" for race in found]
            label = name.replace("_", " ") + " (WRONG ANSWER)" * ("talweg" in found[0].wrong)
            print(f"| {label} | {' | '.join(cells)} |", flush=True)
            ratios += [[race.ratio for race in found]] if found[0].best_peer else []
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print("| **geometric mean** |" + "".join(f" | **{mean:.1f}x** |" for mean in means))


if __name__ == "__main__":
    main(sys.argv[1:])
