"""What users may say on the command topic: exclude a period from learning, or accept a meter's higher use."""

from datetime import date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from metercast.agent.limits import meter_id_fault
from metercast.agent.readings.decode import Rejected, parse_json
from metercast.agent.store.events import ExcludedPeriod

_FORMS = '{"exclude": METER, "start": TIME, "end": TIME} or {"accept": METER}'


class Acceptance(NamedTuple):
    meter: str
    time_s: float


def parse_command(payload: bytes, arrival_s: float, zone: ZoneInfo) -> list[ExcludedPeriod | Acceptance]:
    match parse_json(payload[:4096]):
        case {"accept": str(meter), **rest} if not rest and not meter_id_fault(meter):
            return [Acceptance(meter, arrival_s)]
        case {"exclude": str(meters), "end": str(end), **rest} if rest.keys() <= {
            "start",
            "reason",
        } and not meter_id_fault(meters):
            try:
                start_s = bound_s(str(rest["start"]), zone) if "start" in rest else arrival_s
                return [ExcludedPeriod(meters, start_s, bound_s(end, zone, is_end=True))]
            except (ValueError, OverflowError) as error:
                raise Rejected("bad_command", str(error)) from None
    raise Rejected("bad_command", f"a command is {_FORMS}")


def bound_s(text: str, zone: ZoneInfo, *, is_end: bool = False) -> float:
    """A period's bound, on the site's clock unless it has an offset. An end that is a date includes that day."""
    time = datetime.fromisoformat(text.strip())
    if is_end and len(text.strip()) <= len(str(date.min)):
        time += timedelta(days=1)
    return (time if time.tzinfo else time.replace(tzinfo=zone)).timestamp()
