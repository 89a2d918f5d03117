"""Retrain a site's network from the store, and run that in a process of its own."""

import logging
import multiprocessing
import os
import time
from collections.abc import Callable

from filelock import Timeout

from metercast.agent.config.schema import Config
from metercast.agent.core.faults import Faults
from metercast.agent.core.networks import load_version, use_threads
from metercast.agent.core.stored_site import StoredSite
from metercast.agent.errors import UserError
from metercast.agent.logs import start_logging
from metercast.agent.store import learning
from metercast.agent.store.database import Store

log = logging.getLogger(__name__)

_MOST_METERS = 500  # more than the budget of steps can see
_LONGEST_RUN_S = 6 * 3600


def retrain(store: Store, config: Config, site: str, now_s: float, on_step: Callable[[], None] = lambda: None) -> str:
    """Fine-tune, promote the result if it wins, and say what happened."""
    from metercast.forecasters.network.finetuning import HELD_OUT_DAYS, TooLittleHistory, fine_tune
    from metercast.forecasters.network.weights import dump_network, shipped_network
    from metercast.forecasters.tcn_bigru_attention import choose_device

    use_threads(config.training.threads)
    faults = Faults()
    try:
        with store.lock("training").acquire(timeout=0):
            record = StoredSite(config, site, faults).record(store, now_s, _MOST_METERS)
            if not record:
                raise TooLittleHistory("the site has no hours yet")
            shipped = shipped_network()
            serving = load_version(store, site, learning.serving_version(store, site), faults) or shipped
            history = record.history_before(record.stop_hour)
            arguments = (shipped, serving, history, history.kwh.shape[1], config.training.steps)
            device = choose_device(config.training.device)
            try:
                candidate = fine_tune(*arguments, device, on_step)
            except (RuntimeError, AssertionError) as error:
                if device == "cpu":
                    raise
                log.error("CUDA failed, so training starts again on the CPU: %s", error)
                candidate = fine_tune(*arguments, "cpu", on_step)
            weights = dump_network(candidate.network) if candidate.wins else None
            version = learning.add_model(store, site, now_s, candidate.mae_ratio, weights)
    except Timeout:
        raise UserError("Another training run is using this store. Wait for it to end.") from None
    except TooLittleHistory as error:
        return f"Not retrained: {error}."
    verdict = (
        "It serves from the next cycle." if candidate.wins else "That is no clear win, so the serving network stays."
    )
    return (
        f"Version {version} has {candidate.mae_ratio:.3f} of the serving network's error on the last {HELD_OUT_DAYS} "
        f"days. {verdict}"
    )


def _retrain_in_child(config: Config, site: str, now_s: float) -> None:
    os.nice(10)
    start_logging()
    try:
        with Store(config.store.path) as store:
            log.info("Site %s: %s", site, retrain(store, config, site, now_s))
    except (UserError, ArithmeticError) as error:
        log.error("Training failed: %s", error)
        raise SystemExit(1) from None


class TrainingProcess:
    """At most one run at a time. Whatever befalls it, the serving network is untouched."""

    def __init__(self, config: Config, faults: Faults) -> None:
        self._config, self._faults = config, faults
        self.process: multiprocessing.process.BaseProcess | None = None
        self._started_s = 0.0

    def start(self, site: str, now_s: float) -> None:
        process = multiprocessing.get_context("spawn").Process(
            target=_retrain_in_child, args=(self._config, site, now_s), daemon=True
        )
        process.start()
        self.process, self._started_s = process, time.monotonic()

    def is_running(self) -> bool:
        process = self.process
        if process and time.monotonic() - self._started_s > _LONGEST_RUN_S:
            process.kill()
        if process and process.exitcode is not None:
            self.process = None
            if process.exitcode:
                self._faults.report(
                    "training", f"Training ended with status {process.exitcode}. The serving network stays."
                )
        return self.process is not None

    def stop(self) -> None:
        if process := self.process:
            process.kill()
            process.join()
