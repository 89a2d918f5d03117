"""Which networks serve a site: what was promoted there, or else what was shipped."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import torch

from metercast.agent.config.schema import Config
from metercast.agent.faults import Faults
from metercast.agent.store import fits, learning
from metercast.agent.store.database import Store
from metercast.forecasters.models.base import ILSTM, NETWORK, Forecaster
from metercast.forecasters.models.network.base import Network, choose_device
from metercast.forecasters.models.network.forecaster import NetworkForecaster
from metercast.forecasters.models.network.weights import BadWeights, load_network, shipped_network
from metercast.forecasters.series.site_time import WEEK
from metercast.forecasters.series.threads import helpers

_FEWEST_FORECASTING_THREADS = 2


def use_threads(count: int) -> None:
    """Left alone, torch takes every core of a server that has other work to do."""
    torch.set_num_threads(count)


def share_forecasting(config: Config) -> None:
    """From now on this thread shares its forecasts with others, each of which works on whole groups of meters."""
    use_threads(1)
    helpers.set(_forecasting_threads(max(config.training.threads, _FEWEST_FORECASTING_THREADS)))


@lru_cache(1)
def _forecasting_threads(count: int) -> ThreadPoolExecutor:
    """They outlast a reload, as the memory that ended threads had used is not given back."""
    return ThreadPoolExecutor(count, "forecast", use_threads, (1,))


def networks_in_use(config: Config | None) -> list[str]:
    return [NETWORK, ILSTM] if config and config.models.ilstm else [NETWORK]


def serving_version(store: Store, site: str, model: str) -> int:
    return learning.serving_version(store, site) if model == NETWORK else fits.fit_version(store, site, model)


def load_serving(store: Store, site: str, model: str, faults: Faults) -> Network | None:
    if version := serving_version(store, site, model):
        fit = fits.read_fit(store, site, model)
        try:
            return load_network(fit.safetensors if fit else learning.read_weights(store, site, version), model)
        except BadWeights as error:
            name = "the network" if model == NETWORK else model
            faults.report(
                "weights", f"Version {version} of {name} is corrupt or out of date, so the shipped one serves: {error}"
            )
    try:
        return shipped_network(model)
    except (BadWeights, OSError) as error:
        faults.report("weights", f"The shipped {model} is corrupt, so other models serve. Reinstall metercast: {error}")
        return None


class ServingNetworks:
    def __init__(self, config: Config, site: str, faults: Faults) -> None:
        self.versions = dict.fromkeys(networks_in_use(config), -1)
        self._site, self._device, self._faults = site, str(config.training.device), faults
        self._forecasters: dict[str, Forecaster] = {}

    def current(self, store: Store) -> dict[str, Forecaster]:
        for model, loaded in self.versions.items():
            if (version := serving_version(store, self._site, model)) != loaded:
                if network := load_serving(store, self._site, model, self._faults):
                    device = choose_device(self._device)
                    self._forecasters[model] = NetworkForecaster(network, device, self._report_cuda, WEEK)
                self.versions[model] = version
        return self._forecasters

    def _report_cuda(self, error: Exception) -> None:
        self._device = "cpu"
        self._faults.report("cuda", f"CUDA failed, so the network runs on the CPU until the next restart: {error}")
