"""Settings for the whole process, which work only before numpy and torch are loaded."""

import atexit
import gc
import os


def tune_process() -> None:
    # numpy's threads would only fight torch's, and the host's other work, for the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # torch's two caches of kernels, one for each layer and size of batch, would grow to 350 MB.
    for cache in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "64")
    # Searching torch's and scipy's objects for garbage takes a second, as they load and again at exit.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
