"""Days 2 to 7. They are mostly a matter of calendar and weather, so a narrow head is enough, and a week stays cheap."""

import torch
from torch import Tensor, nn

from metercast.forecasters.models.network.features import LATER_FEATURES, LATER_GUESSES, Features
from metercast.forecasters.models.network.head import Head
from metercast.forecasters.models.network.maths import squash
from metercast.forecasters.models.network.surroundings import CHANGE_FEATURES, COMPARISONS, HOUR_FEATURES
from metercast.forecasters.models.network.windows import DAYS_AGO, FIRST_DAY, MOST_DAYS_AHEAD, PAST
from metercast.forecasters.series.site_time import DAY

_ANALOGUES = 4


class LaterAnalogues(nn.Module):
    """Attention over whole past days, by what each was like and by how it compares with the day to forecast."""

    def __init__(self, summary_width: int, key_width: int) -> None:
        super().__init__()
        self.query = nn.Linear(summary_width, _ANALOGUES * (key_width + COMPARISONS))
        nn.init.zeros_(self.query.weight)
        nn.init.zeros_(self.query.bias)
        # The heads start out as the last few days, the same weekday, days of like weather, and the last few weeks.
        days_ago, memory_days = torch.as_tensor(DAYS_AGO[PAST]), torch.tensor([[2.0], [7.0], [14.0], [10.0]])
        self.prior = nn.Parameter(-1.5 * torch.log1p(days_ago.clamp(max=60) / memory_days))
        importance = torch.full((_ANALOGUES, COMPARISONS), -0.3)
        importance[:, 0], importance[2, 1:4] = torch.tensor([0.0, 3.0, 0.5, 1.0]), -1.5
        self.importance = nn.Parameter(importance)

    def forward(self, features: Features, days: slice, summary: Tensor, keys: Tensor) -> Tensor:
        """[windows, days, heads, 24], each a weighted mean of past days, moved to the day's weather."""
        scaled = features.scaled
        query, importance = self.query(summary).float().unflatten(1, (_ANALOGUES, -1)).split(keys.shape[-1], dim=-1)
        with torch.autocast(summary.device.type, enabled=False):
            comparisons = scaled.each(scaled.around.comparisons(days))
            by_comparison = (self.importance + 0.5 * importance) @ comparisons.flatten(1, 2).mT
            by_comparison = by_comparison.unflatten(2, comparisons.shape[1:3]).transpose(1, 2)
            weights = (by_comparison + (0.5 * query @ keys.float().mT + self.prior)[:, None]).softmax(-1)
            likeness = scaled.each(scaled.around.likeness(days))
            load, known = (
                weights @ (likeness * part[:, None]) for part in (scaled.without_weather, scaled.known[:, PAST])
            )
            return load / (known + 1e-5) + scaled.response[:, days, None]


class LaterDays(nn.Module):
    """Each day is forecast by itself, from its own guesses and from what the network made of the first day."""

    def __init__(self, summary_width: int, key_width: int, first_width: int, width: int = 64) -> None:
        super().__init__()
        self.analogues = LaterAnalogues(summary_width, key_width)
        self.own_input = nn.Linear(LATER_FEATURES + 3 * _ANALOGUES, width)
        self.shared_input = nn.Linear(HOUR_FEATURES + CHANGE_FEATURES, width, bias=False)
        self.first_day = nn.Sequential(nn.LayerNorm(first_width), nn.Linear(first_width, width))
        self.context = nn.Linear(summary_width, 2 * width)
        self.day_position = nn.Parameter(torch.zeros(MOST_DAYS_AHEAD - 1, 1, 2 * width))
        self.hour_position = nn.Parameter(torch.zeros(2, DAY, width))  # of the second day, and of those after it
        self.head = Head(width, LATER_GUESSES + _ANALOGUES)

    def forward(
        self, features: Features, days: slice, summary: Tensor, keys: Tensor, first_median: Tensor, first_state: Tensor
    ) -> Tensor:
        """[windows, hours, 4]"""
        scaled, count = features.scaled, days.stop - days.start
        analogues = self.analogues(features, slice(FIRST_DAY, days.stop), summary, keys)
        # How far each head is from the network's own forecast of the first day tells how far off it will be later.
        missed, analogues = squash((first_median - analogues[:, 0]) / features.error), analogues[:, 1:]
        missed = torch.cat([missed, missed.mean(2, keepdim=True).expand_as(missed)], dim=1)
        with torch.autocast(summary.device.type, enabled=False):
            simple, guesses, own = features.later(days, first_median)
            shared = torch.cat([scaled.around.hours(days), scaled.around.changes(days)], dim=1).movedim(1, -1)
        departures = squash((analogues - simple.profile[:, :, None]) / features.error[..., None])
        own = torch.cat([own, departures, missed[:, None].expand(-1, count, -1, -1)], dim=2)
        shared = self.shared_input(shared.contiguous()) + torch.stack(
            [self.hour_position[min(day, 1)] for day in range(count)]
        )
        hours = self.own_input(own.mT.contiguous()) + scaled.each(shared)
        context = self.context(summary)[:, None, None] + self.day_position[:count]
        gate, context = context.chunk(2, dim=-1)
        hours = torch.addcmul(context + self.first_day(first_state)[:, None], hours, 1 + 0.5 * gate)
        return self.head(hours, torch.cat([guesses, analogues], dim=2), simple.slow, features, days)[0]
