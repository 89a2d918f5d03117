"""What the networks have in common, so that they share one forecaster, one training loop and one form of weights."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from metercast.forecasters.models.network.windows import Windows
from metercast.forecasters.series.arrays import Floats
from metercast.forecasters.series.spec import ForecastSpec
from metercast.forecasters.series.weather import WEATHER


class Network(nn.Module):
    """Takes `Windows`, and gives kWh [windows, hours, 4] on the meter's clock: three quantiles and the mean."""

    def __init__(self, spec: ForecastSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, windows: Windows) -> Tensor:
        """It forecasts as far as both the windows and its spec go."""
        windows = windows.until(self.spec.horizon_hours)
        own_weather = torch.stack([windows.weather[:, WEATHER.index(name)] for name in self.spec.weather], dim=1)
        return self.predict(windows._replace(weather=own_weather))

    def predict(self, windows: Windows) -> Tensor:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @torch.inference_mode()
    def quantiles_kwh(self, windows: Windows) -> Floats:
        """A meter that was never below zero in its window is not forecast to be."""
        with torch.autocast(self.device.type, torch.bfloat16, enabled=has_fast_bfloat16(self.device)):
            forecast = self(windows)
        exports = windows.kwh.nan_to_num(0.0).amin((1, 2), keepdim=True) < 0
        return forecast.clamp(min=torch.where(exports, -torch.inf, 0.0)).cpu().numpy()

    def copy_to(self, device: str) -> Self:
        return copy.deepcopy(self).to(device)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Never on a CPU, where a meter's forecast should not depend on the processor's model."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def choose_device(setting: str) -> str:
    return ("cuda" if torch.cuda.is_available() else "cpu") if setting == "auto" else setting
