"""A backtest's processes end with it, however it ends."""

import multiprocessing
import os
import signal
import threading


def end_with_parent() -> None:
    """Called in a child as it starts. Ctrl-C is left to the parent, which stops its children in order."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
