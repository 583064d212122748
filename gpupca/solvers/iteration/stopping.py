"""Whether an iteration is worth going on with."""


def is_hopeless(shortfalls: list[float], budget: float) -> bool:
    """From the log of each step's residual over its goal: whether to take the direct route now."""
    steps = len(shortfalls)
    if steps < 4:
        return False
    span = max(steps // 4, 2)
    per_pass = (shortfalls[-1 - span] - shortfalls[-1]) / (2 * span)
    # Convergence stalls early and then speeds up, so the recent rate understates the coming one.
    remaining = shortfalls[-1] / (2 * max(per_pass, 1 / steps))
    return remaining > budget or 2 * steps > 2 * budget + 8
