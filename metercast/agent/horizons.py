"""How far ahead a user may ask to look, and in which steps."""

from metercast.agent.units import parse_duration_s

LONGEST_IN_STEPS_HOURS = 48
STEP_NAMES = {1: "1h", 2: "30m", 4: "15m"}  # by steps an hour


def parse_horizon_hours(text: str) -> int:
    """
    >>> parse_horizon_hours("7d")
    168
    """
    try:
        hours = parse_duration_s(text) / 3600
    except ValueError:
        hours = 0
    if hours % 1 or not 24 <= hours <= 168:
        raise ValueError(f'{text!r} is not a horizon; give whole hours from "24h" up to the limit of "168h", or "7d"')
    return int(hours)


def parse_steps_an_hour(text: str) -> int:
    """
    >>> [parse_steps_an_hour(step) for step in ("1h", "30m", "15min")]
    [1, 2, 4]
    """
    try:
        return {3600: 1, 1800: 2, 900: 4}[round(parse_duration_s(text))]
    except ValueError, KeyError:
        raise ValueError(f'{text!r} is not a step; give "1h", "30m" or "15m"') from None


def check_horizon_for_steps(horizon_hours: int, steps_an_hour: int) -> None:
    if steps_an_hour > 1 and horizon_hours > LONGEST_IN_STEPS_HOURS:
        raise ValueError(
            f"steps of {STEP_NAMES[steps_an_hour]} have a limit of {LONGEST_IN_STEPS_HOURS} hours ahead, and "
            f'{horizon_hours} are asked for; shorten the horizon, or use the step "1h"'
        )
