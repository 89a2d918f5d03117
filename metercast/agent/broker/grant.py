"""What a broker allows on one connection. Under MQTT 5 it says so; under 3.1.1 only the config can."""

from dataclasses import dataclass, replace
from typing import Any, Self

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from metercast.agent.config.mqtt import Mqtt

SESSION_EXPIRY_S = 30 * 86400
FIRST_FAILURE_CODE = 0x80
_RETAIN_NOT_SUPPORTED, _QOS_NOT_SUPPORTED = 0x9A, 0x9B
_LARGEST_PACKET_BYTES = 1 << 28
_USUAL_IN_FLIGHT = 20


@dataclass(frozen=True)
class Grant:
    version_5: bool
    retain: bool
    qos: int  # of what metercast publishes
    packet_bytes: int = _LARGEST_PACKET_BYTES
    in_flight: int = _USUAL_IN_FLIGHT
    session_s: int = SESSION_EXPIRY_S
    subscription_ids: bool = False

    @classmethod
    def assumed(cls, settings: Mqtt) -> Self:
        """Before the broker has said anything."""
        return cls(settings.protocol != "3.1.1", settings.retain, settings.qos)

    @classmethod
    def read(cls, settings: Mqtt, properties: Any, *, version_5: bool) -> Self:
        """From the properties of a CONNACK, which leaves out those that the broker doesn't limit."""
        return cls(
            version_5,
            retain=settings.retain and bool(getattr(properties, "RetainAvailable", True)),
            qos=min(settings.qos, getattr(properties, "MaximumQoS", 1)),
            packet_bytes=getattr(properties, "MaximumPacketSize", _LARGEST_PACKET_BYTES),
            in_flight=getattr(properties, "ReceiveMaximum", _USUAL_IN_FLIGHT),
            session_s=getattr(properties, "SessionExpiryInterval", SESSION_EXPIRY_S),
            subscription_ids=version_5 and bool(getattr(properties, "SubscriptionIdentifierAvailable", True)),
        )

    def after_refusal(self, reason: ReasonCode) -> Self | None:
        """What to ask for next, if the connection was refused because its last will asked too much."""
        if reason.value == _RETAIN_NOT_SUPPORTED and self.retain:
            return replace(self, retain=False)
        if reason.value == _QOS_NOT_SUPPORTED and self.qos:
            return replace(self, qos=0)
        return None

    @property
    def tells_refusals(self) -> bool:
        """Otherwise a broker may drop a publish without a word."""
        return self.version_5 and self.qos == 1

    def packet_bytes_of(self, topic: str, payload: bytes) -> int:
        """The size of a PUBLISH under MQTT 5, the only version in which a broker states a limit."""
        body = 2 + len(topic.encode()) + 2 * self.qos + 1 + len(payload)
        return 1 + -(-body.bit_length() // 7) + body

    def shortfalls(self, settings: Mqtt) -> list[str]:
        """The limits that metercast works within, and what each costs the user."""
        found = []
        if settings.retain and not self.retain:
            found.append(
                "The broker keeps no retained messages (Mosquitto's retain_available), so a new subscriber gets "
                "nothing until the next forecast."
            )
        if settings.qos > self.qos:
            found.append(
                "The broker allows only QoS 0 (Mosquitto's max_qos), so readings and forecasts that are on their way "
                "when a connection breaks are lost."
            )
        if self.session_s < SESSION_EXPIRY_S:
            found.append(
                f"The broker keeps a session for {self.session_s / 3600:.3g} hours, not the "
                f"{SESSION_EXPIRY_S // 86400} days that metercast asks for. If metercast is down for longer, the "
                "readings sent meanwhile are lost. Raise the broker's limit on session expiry."
            )
        return found


def reason_name(code: int) -> str:
    """Looked up as a DISCONNECT's, since those include every failure that brokers give for a publish."""
    try:
        return str(ReasonCode(PacketTypes.DISCONNECT, identifier=code))
    except KeyError, ValueError:
        return f"reason code {code:#x}"
