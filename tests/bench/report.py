"""Taking samples in turns, and printing them."""

from statistics import median


def interleaved(rounds, **runs):
    """The median of each, in seconds. A round of warm-up is left out."""
    samples = {name: [] for name in runs}
    for _ in range(rounds + 1):
        for name, run in runs.items():
            samples[name].append(run())
    return {name: median(times[1:]) for name, times in samples.items()}


def show(measure, seconds, remark=""):
    print(f"{measure:<58}{seconds * 1000:>10.2f} ms  {remark}", flush=True)


def compare(measure, ours, peer, theirs, goal=None):
    verdict = f"; goal {goal}x {'met' if theirs / ours >= goal else 'MISSED'}" if goal else ""
    show(measure, ours, f"{peer} {theirs * 1000:.1f} ms: {theirs / ours:.2f}x{verdict}")


def at_most(measure, ours, other, theirs, goal):
    verdict = "met" if ours / theirs <= goal else "MISSED"
    show(measure, ours, f"{ours / theirs:.2f}x the time of {other}; goal {goal}x {verdict}")


def bounded(measure, seconds, limit):
    show(measure, seconds, f"goal under {limit * 1000:g} ms {'met' if seconds < limit else 'MISSED'}")
