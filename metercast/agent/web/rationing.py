"""Costly requests, such as a what-if, take turns and rest, so that the cycle and ingest keep most of the time."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from starlette.exceptions import HTTPException

_MOST_WAITING = 6  # each holds one of the server's threads
_REST_FOR_EACH_SECOND_S = 2.0
_LONGEST_REST_WAITED_S = 10.0
_RESULTS_KEPT = 2


def busy(retry_after_s: float) -> HTTPException:
    seconds = math.ceil(retry_after_s)
    return HTTPException(
        429, f"The service is busy with other work. Try again in {seconds} seconds.", {"Retry-After": str(seconds)}
    )


class Ration:
    def __init__(self) -> None:
        self._places, self._turn = threading.Semaphore(_MOST_WAITING), threading.Lock()
        self._rested_at_s = 0.0
        self._results: dict[Hashable, Any] = {}  # replaced whole

    def forget(self) -> None:
        self._results = {}

    def run[Result](self, key: Hashable, work: Callable[[], Result]) -> Result:
        """The latest results are kept by their keys, as a page asks for several views of the same one."""
        if key in (results := self._results):
            return results[key]
        if not self._places.acquire(blocking=False):
            raise busy(5)
        try:
            with self._turn:
                return results[key] if key in (results := self._results) else self._run_when_rested(key, work)
        finally:
            self._places.release()

    def _run_when_rested[Result](self, key: Hashable, work: Callable[[], Result]) -> Result:
        if (rest_s := self._rested_at_s - time.monotonic()) > _LONGEST_REST_WAITED_S:
            raise busy(rest_s)
        time.sleep(max(rest_s, 0))
        began_s = time.monotonic()
        try:
            result = work()
        finally:
            self._rested_at_s = (now_s := time.monotonic()) + _REST_FOR_EACH_SECOND_S * (now_s - began_s)
        self._results = dict([*self._results.items(), (key, result)][-_RESULTS_KEPT:])
        return result
