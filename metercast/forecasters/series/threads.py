"""Share the work on groups of meters between threads, which numpy and torch let run at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextvars import ContextVar

# It is for the thread that sets it alone, so a caller of the library gets no thread that it did not ask for.
helpers: ContextVar[Executor | None] = ContextVar("helpers", default=None)


def for_each[Group, Result](work: Callable[[Group], Result], groups: Iterable[Group]) -> list[Result]:
    """The results are in order. The work on one group must write to no other group's rows."""
    groups, pool = list(groups), helpers.get()
    return list(pool.map(work, groups) if pool and len(groups) > 1 else map(work, groups))
