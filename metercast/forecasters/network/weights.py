"""The network's weights, as safetensors."""

from importlib.resources import files

import safetensors
import safetensors.torch

from metercast.forecasters.network.layers import Network


class BadWeights(ValueError):
    """Bytes that are not a whole, finite set of weights."""


def shipped_network() -> Network:
    return load_network(files(__package__).joinpath("pretrained.safetensors").read_bytes())


def load_network(weights: bytes) -> Network:
    try:
        tensors = safetensors.torch.load(weights)
        lead_width, summary_width = tensors["lead_gate.weight"].shape
        network = Network(len(tensors["embed.weight"]), summary_width, lead_width)
        network.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise BadWeights(str(error)) from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise BadWeights("some weights are not finite")
    return network.eval()


def dump_network(network: Network) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().clone() for name, tensor in network.state_dict().items()})
