"""The networks' weights, as safetensors, with the spec that they were trained for."""

import json
from dataclasses import asdict
from importlib.resources import files

import safetensors
import safetensors.torch
import torch

from metercast.forecasters.models.base import ILSTM, NETWORK
from metercast.forecasters.models.network.base import Network
from metercast.forecasters.models.network.ilstm import Ilstm
from metercast.forecasters.models.network.tcn_bigru_attention import TcnBigruAttention
from metercast.forecasters.series.spec import ForecastSpec

DAY_AHEAD = ForecastSpec(24, (0.1, 0.5, 0.9), ("temperature", "dew_point", "wind_speed"))  # of weights that name none
WEEK_AHEAD = ForecastSpec(168, DAY_AHEAD.quantiles, (*DAY_AHEAD.weather, "irradiance"))


class BadWeights(ValueError):
    """Bytes that are not a whole, finite set of weights."""


def untrained_network(model: str, spec: ForecastSpec | None = None) -> Network:
    return Ilstm(spec or DAY_AHEAD) if model == ILSTM else TcnBigruAttention(spec or WEEK_AHEAD)


def shipped_network(model: str = NETWORK) -> Network:
    return load_network(files(__package__).joinpath(f"{model}.safetensors").read_bytes(), model)


def load_network(weights: bytes, model: str = NETWORK) -> Network:
    try:
        tensors = safetensors.torch.load(weights)
        network = untrained_network(model, _read_spec(tensors.pop("spec")) if "spec" in tensors else DAY_AHEAD)
        if tensors.keys() != network.state_dict().keys():
            raise BadWeights("they are for another network, or for an earlier release's")
        network.load_state_dict(tensors)
    except (safetensors.SafetensorError, RuntimeError, ValueError) as error:
        raise BadWeights(str(error)) from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise BadWeights("some weights are not finite")
    return network.eval()


def dump_network(network: Network) -> bytes:
    tensors = {name: tensor.cpu().clone() for name, tensor in network.state_dict().items()}
    spec = torch.tensor(list(json.dumps(asdict(network.spec)).encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors | {"spec": spec})


def _read_spec(json_bytes: torch.Tensor) -> ForecastSpec:
    saved = json.loads(bytes(json_bytes.tolist()))
    return ForecastSpec(saved["horizon_hours"], tuple(saved["quantiles"]), tuple(saved["weather"]))
