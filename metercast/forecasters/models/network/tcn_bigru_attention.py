"""The TCN-BiGRU-Attention network, with a head that mixes simple forecasts and similar past days.

docs/model-card.md says what differs from the paper.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from metercast.forecasters.models.network.analogues import ANALOGUES, KEY_WIDTH, Analogues
from metercast.forecasters.models.network.base import Network
from metercast.forecasters.models.network.features import (
    GUESSES,
    LEAD_FEATURES,
    STEP_FEATURES,
    WINDOW_FEATURES,
    Features,
)
from metercast.forecasters.models.network.head import FeedForward, Head
from metercast.forecasters.models.network.later_days import LaterDays
from metercast.forecasters.models.network.windows import FIRST, FIRST_DAY, Windows
from metercast.forecasters.series.site_time import DAY
from metercast.forecasters.series.spec import MEDIAN, ForecastSpec

PATCH_HOURS = 6
_PATCHES_A_DAY = DAY // PATCH_HOURS


class CausalBlock(nn.Module):
    """A dilated causal convolution of two taps, as a matrix product, which is the faster form on a CPU."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.taps = nn.Linear(2 * width, width)

    def forward(self, patches: Tensor) -> Tensor:
        earlier = functional.pad(patches[:, : -self.dilation], (0, 0, self.dilation, 0))
        return patches + functional.silu(self.taps(torch.cat([earlier, patches], dim=-1)), inplace=True)


class AdditiveAttention(nn.Module):
    def __init__(self, width: int, hidden: int = 32) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, hidden), nn.Linear(width, hidden, bias=False)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.shares = nn.Softmax(-1)

    def forward(self, future: Tensor, past: Tensor) -> Tensor:
        pairs = self.query(future)[:, :, None] + self.key(past)[:, None]
        return self.shares(self.score(pairs.tanh())[..., 0]) @ past


class TcnBigruAttention(Network):
    """The last 168 hours, their lags and the first day's weather go through the core. Two heads then forecast."""

    def __init__(self, spec: ForecastSpec, width: int = 48, summary_width: int = 192, lead_width: int = 128) -> None:
        super().__init__(spec)
        self.embed = nn.Linear(PATCH_HOURS * STEP_FEATURES, width)
        self.tcn = nn.Sequential(*(CausalBlock(width, dilation) for dilation in (1, 2, 4)), nn.LayerNorm(width))
        self.bigru = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.attention = AdditiveAttention(width)
        self.summarise = nn.Sequential(
            nn.Linear((2 * _PATCHES_A_DAY + 1) * width + WINDOW_FEATURES, summary_width),
            FeedForward(summary_width, 2 * summary_width),
            nn.LayerNorm(summary_width),
        )
        self.analogues = Analogues(summary_width)
        self.lead_input = nn.Linear(LEAD_FEATURES + 5 * ANALOGUES, lead_width)
        self.lead_position = nn.Parameter(0.1 * torch.randn(DAY, lead_width))
        self.lead_context = nn.Linear(summary_width + 2 * width, lead_width)
        self.lead_gate = nn.Linear(summary_width, lead_width)
        self.head = Head(lead_width, GUESSES + ANALOGUES)
        self.later_days = LaterDays(summary_width, KEY_WIDTH, lead_width)

    def predict(self, windows: Windows) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            features = Features(windows)
            steps, window, guesses = features.steps(), features.window(), features.guesses()
            leads = features.leads(steps, guesses)
        summary, future = self._core(steps, window)
        analogues, analogue_features, keys = self.analogues(summary, features)
        hours = self._first_day(torch.cat([leads, analogue_features], dim=1), summary, future)
        guesses = torch.cat([guesses, analogues], dim=1)
        forecast, state = self.head(hours[:, None], guesses[:, None], features.first_day.slow, features, FIRST)
        days = slice(FIRST_DAY + 1, windows.day_flags.shape[1])
        if days.start < days.stop:
            later = self.later_days(features, days, summary, keys, forecast[:, None, :, MEDIAN].detach(), state)
            forecast = torch.cat([forecast, later], dim=1)
        return features.scaled.centre + features.scaled.scale * forecast

    def _core(self, steps: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        """A summary of the window, and the state of each six hours of the first day."""
        patches = steps.flatten(2).unflatten(2, (-1, PATCH_HOURS)).transpose(1, 2).flatten(2)
        patches = self.tcn(self.embed(patches))
        patches = patches + self.bigru(patches)[0]
        past, future = patches[:, :-_PATCHES_A_DAY], patches[:, -_PATCHES_A_DAY:]
        future = torch.cat([future, self.attention(future, past)], dim=-1)
        return self.summarise(torch.cat([future.flatten(1), past[:, -1], window], dim=1)), future

    def _first_day(self, leads: Tensor, summary: Tensor, future: Tensor) -> Tensor:
        context = self.lead_context(torch.cat([summary[:, None].expand(-1, _PATCHES_A_DAY, -1), future], dim=-1))
        hours = self.lead_input(leads.mT.contiguous()).unflatten(1, (-1, PATCH_HOURS))
        gate = 1 + 0.5 * self.lead_gate(summary)[:, None, None]
        return torch.addcmul(context[:, :, None], hours, gate).flatten(1, 2) + self.lead_position
