"""Weather from Open-Meteo, when the user has switched it on."""

import time
from typing import Any

import httpx
import numpy as np
import orjson

from metercast.agent.config.secrets import read_secret
from metercast.agent.config.weather import OpenMeteo
from metercast.agent.readings.irradiance import means_of_steps
from metercast.agent.readings.weather_topics import PLAUSIBLE_C, with_irradiance
from metercast.agent.store.weather import WeatherHour
from metercast.forecasters.series.site_time import HOUR_S, SiteTime

TIMEOUT_S = 20.0
_FREE_URL = "https://api.open-meteo.com/v1/forecast"
_CUSTOMER_URL = "https://customer-api.open-meteo.com/v1/forecast"
_VARIABLES = ("temperature_2m", "dew_point_2m", "wind_speed_10m")  # in the order of WEATHER
_IRRADIANCE = "shortwave_radiation"  # global horizontal, as the mean of the hour BEFORE its time
_LARGEST_ANSWER_BYTES = 4 << 20


class WeatherUnavailable(Exception):
    """The message never holds the URL, which holds the key."""


class OpenMeteoClient:
    def __init__(self, site: str, site_time: SiteTime, settings: OpenMeteo) -> None:
        self._site, self._time = site, site_time
        self._key = read_secret(settings.key_file, "METERCAST_OPEN_METEO_KEY")
        self._url = settings.url or (_CUSTOMER_URL if self._key else _FREE_URL)
        self._query: dict[str, Any] = {
            "latitude": settings.latitude,
            "longitude": settings.longitude,
            "hourly": ",".join((*_VARIABLES, _IRRADIANCE)),
            "timezone": "GMT",
            "timeformat": "unixtime",
            "wind_speed_unit": "ms",
            "forecast_days": 10,  # counted from midnight GMT, so always over eight days ahead
        } | ({"apikey": self._key} if self._key else {})
        self._past_days = 60  # the first time, enough to fit each meter's response to the weather

    def fetch(self) -> list[WeatherHour]:
        """Past hours too count as a forecast, so that the site's own sensor outranks them."""
        try:
            hourly = self._ask()["hourly"]
            hours = [
                WeatherHour(
                    self._site,
                    self._time.hour_of(time_s + HOUR_S / 2),
                    True,
                    0.0,
                    *(value and float(value) for value in values),
                )
                for time_s, *values in zip(hourly["time"], *(hourly[name] for name in _VARIABLES), strict=True)
                if values[0] is not None and PLAUSIBLE_C[0] < values[0] < PLAUSIBLE_C[1]
            ]
            # Someone's own instance may not hold radiation.
            times_s, w_m2 = np.array([hourly["time"], hourly.get(_IRRADIANCE) or [None] * len(hourly["time"])], float)
            means = means_of_steps(times_s, w_m2, self._time, stamps_end=True) if hours else {}
        except httpx.HTTPError as error:
            raise WeatherUnavailable(type(error).__name__) from None
        except ValueError, KeyError, TypeError, OverflowError:
            raise WeatherUnavailable("its answer is not an hourly forecast") from None
        if not hours:
            raise WeatherUnavailable("its answer has no temperatures")
        self._past_days = 3
        return with_irradiance(hours, self._site, True, means)

    def _ask(self) -> Any:
        body, deadline = b"", time.monotonic() + TIMEOUT_S
        with httpx.stream(
            "GET", self._url, params=self._query | {"past_days": self._past_days}, timeout=TIMEOUT_S
        ) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline or len(body) > _LARGEST_ANSWER_BYTES:
                    raise WeatherUnavailable("its answer does not end")
        if response.is_success:
            return orjson.loads(body)
        reason = str(orjson.loads(body).get("reason", ""))[:200] if body.startswith(b"{") else ""
        raise WeatherUnavailable(
            f"status {response.status_code} {reason.replace(self._key, '***') if self._key else reason}".strip()
        )
