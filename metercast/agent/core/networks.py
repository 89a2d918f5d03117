"""Which network serves a site: its promoted version, or else the shipped one."""

from typing import TYPE_CHECKING

from metercast.agent.core.faults import Faults
from metercast.agent.store import learning
from metercast.agent.store.database import Store

if TYPE_CHECKING:
    from metercast.forecasters.network.layers import Network
    from metercast.forecasters.tcn_bigru_attention import TcnBigruAttention


def use_threads(count: int) -> None:
    """Left alone, torch takes every core of a server that has other work to do."""
    import torch

    torch.set_num_threads(count)


def load_version(store: Store, site: str, version: int, faults: Faults) -> "Network | None":
    from metercast.forecasters.network.weights import BadWeights, load_network, shipped_network

    if version != learning.SHIPPED_VERSION:
        try:
            return load_network(learning.read_weights(store, site, version))
        except BadWeights as error:
            faults.report("weights", f"Version {version} of the network is corrupt, so the shipped one serves: {error}")
    try:
        return shipped_network()
    except (BadWeights, OSError) as error:
        faults.report(
            "weights", f"The shipped network is corrupt, so the online models serve. Reinstall metercast: {error}"
        )
        return None


class ServingNetwork:
    def __init__(self, site: str, device: str, faults: Faults) -> None:
        self.version: int | None = None
        self._site, self._device, self._faults = site, device, faults
        self._forecaster: TcnBigruAttention | None = None

    def current(self, store: Store) -> "TcnBigruAttention | None":
        from metercast.forecasters.tcn_bigru_attention import TcnBigruAttention, choose_device

        version = learning.serving_version(store, self._site)
        if version != self.version:
            network = load_version(store, self._site, version, self._faults)
            self._forecaster = (
                TcnBigruAttention(network, choose_device(self._device), self._report_cuda) if network else None
            )
            self.version = version
        return self._forecaster

    def _report_cuda(self, error: Exception) -> None:
        self._device = "cpu"
        self._faults.report("cuda", f"CUDA failed, so the network runs on the CPU until the next restart: {error}")
