"""Forecasts of the first day that are weighted means of similar past days."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from metercast.forecasters.models.network.features import DAY_FEATURES, Features
from metercast.forecasters.models.network.maths import squash
from metercast.forecasters.models.network.windows import DAYS_AGO, PAST
from metercast.forecasters.series.site_time import DAY

ANALOGUES = 6
KEY_WIDTH = 24


class Analogues(nn.Module):
    """Attention over past days, first as wholes and then hour by hour. Each head also says how it fared yesterday."""

    def __init__(self, summary_width: int) -> None:
        super().__init__()
        days_ago = torch.as_tensor(DAYS_AGO[PAST]).float()
        self.age = nn.Parameter(0.1 * torch.randn(len(days_ago), KEY_WIDTH))
        self.describe = nn.Linear(DAY_FEATURES, KEY_WIDTH)
        self.query = nn.Linear(summary_width, ANALOGUES * KEY_WIDTH)
        memory_days = torch.tensor([2.0, 5.0, 14.0]).repeat(2)[:, None]
        same_weekday = torch.tensor([0.0, 2.5]).repeat_interleave(3)[:, None] * (days_ago % 7 == 0)
        self.prior = nn.Parameter(same_weekday - 1.5 * torch.log1p(days_ago.clamp(max=60) / memory_days))
        # How much each head minds each of `Features.unlike_hours`. They start out different.
        minds = [[-2.0, -2, -2], [0, -2, -2], [-2, 0, -2], [-2, -2, 0], [0, -1, -1], [-1, -1, 0]]
        self.strictness = nn.Parameter(torch.tensor(minds))

    def forward(self, summary: Tensor, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The means, [windows, heads, 24]; what the output reads of them; and the key of each past day."""
        with torch.autocast(summary.device.type, enabled=False):
            load, likeness = features.past_days()
            keys = functional.silu(self.describe(features.describe(load)) + self.age)
            scores = self.query(summary.float()).view(-1, ANALOGUES, KEY_WIDTH) @ keys.mT
            weights, profile = (0.5 * scores + self.prior).softmax(-1), features.first_day.profile
            fallback = torch.cat([features.last_day, profile], dim=-1)
            eve, day = ((weights @ (load * likeness) + 1e-4 * fallback) / (weights @ likeness + 1e-4)).split(DAY, -1)
            day = self._hour_by_hour(day, weights, load[..., DAY:], likeness[..., DAY:], features)
            missed = (features.last_day - eve) * features.last_day_known / features.error
            lately = squash(missed @ features.latest).flatten(1)[..., None].expand(-1, -1, DAY)
            return day, torch.cat([squash((day - profile) / features.error), squash(missed), lately], dim=1), keys

    def _hour_by_hour(self, day: Tensor, weights: Tensor, load: Tensor, likeness: Tensor, features: Features) -> Tensor:
        """The means again, with less weight on each past hour that had other weather or an odd load."""
        unlike = features.unlike_hours(load, day.detach().mean(1, keepdim=True))
        strictness = functional.softplus(self.strictness).expand(len(load), -1, -1)
        closeness = (-strictness @ unlike.flatten(2)).exp_().unflatten(2, (-1, DAY))
        total, weight = (
            (weights[:, :, None] @ (closeness * part[:, None]))[:, :, 0] for part in (likeness * load, likeness)
        )
        return (total + 1e-4 * day) / (weight + 1e-4)
