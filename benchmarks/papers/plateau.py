"""Train a paper's model until its validation error stops falling."""

import copy
import time
from typing import NamedTuple

import numpy as np
import torch

PATIENCE = 3  # checks without a new best
RATES = (1, 0.2)  # as shares of the optimiser's own


class Effort(NamedTuple):
    steps: int
    step_ms: float


def until_plateau(network, optimiser, loss_of_a_batch, validation_error, steps_per_check):
    """At each rate in turn, it goes on from the best weights so far. It leaves the network with the best of all."""
    least, best, steps, training_s = np.inf, copy.deepcopy(network.state_dict()), 0, 0.0
    for share in RATES:
        optimiser.param_groups[0]["lr"], in_vain = share * optimiser.defaults["lr"], 0
        while in_vain < PATIENCE:
            began_s = time.process_time()
            network.train()
            for _ in range(steps_per_check):
                optimiser.zero_grad()
                loss_of_a_batch().backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
                optimiser.step()
            training_s, steps = training_s + time.process_time() - began_s, steps + steps_per_check
            network.eval()
            with torch.no_grad():
                error, in_vain = float(validation_error()), in_vain + 1
            if error < least:
                least, best, in_vain = error, copy.deepcopy(network.state_dict()), 0
        network.load_state_dict(best)
    return Effort(steps, 1000 * training_s / steps)
