"""The time, passed in so that the demo and the tests can run it fast."""

import time
from typing import NamedTuple

_SMALLEST_JUMP_S = 60


class Clock:
    speed = 1.0

    def now(self) -> float:
        return time.time()


class FastClock(Clock):
    def __init__(self, start_s: float, speed: float) -> None:
        self.speed = speed
        self.start_s = start_s
        self._started = time.monotonic()

    def now(self) -> float:
        return self.start_s + self.speed * (time.monotonic() - self._started)


class Jump(NamedTuple):
    seconds: float
    used_from_s: float  # the times that the clock ran through since the last jump
    used_until_s: float


class ClockWatch:
    """Notices when the clock is set, by comparing it with one that can't be."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._since_s = self._seen_s = clock.now()
        self._steady_s = time.monotonic()

    def jump(self) -> Jump | None:
        steady_s, now_s = time.monotonic(), self._clock.now()
        expected_s = self._seen_s + self._clock.speed * (steady_s - self._steady_s)
        self._seen_s, self._steady_s = now_s, steady_s
        if abs(now_s - expected_s) < max(_SMALLEST_JUMP_S, self._clock.speed):
            return None
        jump, self._since_s = Jump(now_s - expected_s, self._since_s, expected_s), now_s
        return jump
