"""How the benchmarks print a ratio that they have measured in several rounds."""

import math
import statistics


def with_interval(ratios: list[float]) -> str:
    """The median, and the narrowest pair of ranks that holds the true one with 95% confidence, or else the range."""
    ordered, count = sorted(ratios), len(ratios)
    outside = 0
    while 2 * sum(math.comb(count, rank) for rank in range(outside + 2)) / 2**count <= 0.05:
        outside += 1
    return f"{statistics.median(ordered):5.2f}x ({ordered[outside]:.2f} to {ordered[-1 - outside]:.2f})"
