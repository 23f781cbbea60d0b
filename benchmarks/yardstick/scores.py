"""How a run is measured, and how the runs of a set add up."""

import importlib.util
import multiprocessing
import statistics
import time
from dataclasses import dataclass, field
from enum import StrEnum

SECONDS = 120  # after which a run is taken to hang


class Outcome(StrEnum):
    SOLVED = "solved"
    FALSE_FAILURE = "false failure"  # solved, but the verdict denies it
    FALSE_SUCCESS = "FALSE SUCCESS"
    FAILED = "failed"

    @classmethod
    def of(cls, reached, claimed):
        if reached:
            return cls.SOLVED if claimed else cls.FALSE_FAILURE
        return cls.FALSE_SUCCESS if claimed else cls.FAILED


@dataclass
class Score:
    outcome: Outcome
    evaluations: int = 0
    seconds: float = 0.0  # of CPU time
    remark: str = ""
    figures: dict[str, float] = field(default_factory=dict)  # those that only some sets have

    def line(self, name):
        figures = "".join(f"{key} {value:.3g}; " for key, value in self.figures.items())
        return (
            f"  {name:<46} {self.outcome:<13} {self.evaluations:>7} {self.seconds:>7.3f} s  "
            f"{figures}{' '.join(self.remark.split()):.150}"
        )


def summary(scores):
    outcomes = [score.outcome for score in scores]
    modest = outcomes.count(Outcome.FALSE_FAILURE)
    evaluations = [score.evaluations for score in scores]
    parts = [
        f"{outcomes.count(Outcome.SOLVED) + modest} of {len(scores)} solved",
        f"{outcomes.count(Outcome.FALSE_SUCCESS)} false successes",
        f"{modest} false failures",
        f"{sum(evaluations):,} evaluations (median {statistics.median(evaluations):g})",
        f"{sum(score.seconds for score in scores):.2f} s",
    ]
    if digits := _figures(scores, "digits"):
        parts.append(f"mean digits {statistics.mean(digits):.2f} (least {min(digits):.1f})")
    if ratios := _figures(scores, "time/IPOPT"):
        parts.append(f"median time {statistics.median(ratios):.2f}x IPOPT's on {len(ratios)}")
    return ", ".join(parts)


def _figures(scores, key):
    return [score.figures[key] for score in scores if key in score.figures]


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def isolated(run):
    """The score of `run()`, from a process of its own: no run warms, hangs or ends another."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def report():
        try:
            sender.send(run())
        except Exception as error:
            sender.send(Score(Outcome.FAILED, remark=repr(error)))

    child = context.Process(target=report)
    child.start()
    sender.close()
    try:
        if receiver.poll(SECONDS):
            return receiver.recv()
        return Score(Outcome.FAILED, seconds=SECONDS, remark="It hangs.")
    except EOFError:
        return Score(Outcome.FAILED, remark="Its process died.")
    finally:
        child.kill()
        child.join()


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
