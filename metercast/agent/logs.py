"""Logs go to standard error."""

import logging


def start_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    # Only ours: at this level httpx would log the weather service's key.
    logging.getLogger("metercast").setLevel(level)
