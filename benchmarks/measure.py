"""Timing that every benchmark shares: interleaved rounds, medians with their spread, and ratios."""

import statistics
import time


def seconds(work):
    """How long one call of `work` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(contenders, rounds=7, warm_ups=1):
    """Samples by name. Each contender returns its own time in seconds."""
    samples = {name: [] for name in contenders}
    for _ in range(warm_ups + rounds):
        for name, measure in contenders.items():
            samples[name].append(measure())
    return {name: values[warm_ups:] for name, values in samples.items()}


def report(title, samples, goal=""):
    """Print each median, its range, and its ratio to the first entry's."""
    print(f"\n{title}" + (f" (goal: {goal})" if goal else ""))
    base = statistics.median(next(iter(samples.values())))
    for name, values in samples.items():
        median = statistics.median(values)
        spread = f"{min(values) * 1e3:.3f} to {max(values) * 1e3:.3f}"
        print(f"  {name:<44}{median * 1e3:>11.3f} ms  {spread:<24}{median / base:>9.2f}×", flush=True)
