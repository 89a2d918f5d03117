"""A paho client for streams of small messages.

paho makes several system calls for each packet, and under MQTT 5 builds a table of properties for each, which together
cost several times what metercast does with a reading. This reaches into paho, so pyproject.toml bounds its version.
"""

import io
import struct
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import PUBACK, Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

_READ_BYTES = 1 << 16
_SUCCESS = (ReasonCode(PacketTypes.PUBACK), Properties(PacketTypes.PUBACK))


class BulkClient(Client):
    """Is for subscriptions at QoS 1 or less. Messages go to `on_raw_message`, and are acknowledged by hand."""

    on_raw_message: Callable[[bytes, bytes, int, int, bool], None] | None = None  # topic, payload, id, QoS, retained
    _unread: io.BytesIO | None = None
    _unread_bytes = 0

    def ack_all(self, message_ids: list[int]) -> None:
        if message_ids:
            self._packet_queue(PUBACK, b"".join([struct.pack("!BBH", PUBACK, 2, mid) for mid in message_ids]), 0, 1)

    def _packet_read(self) -> MQTTErrorCode:
        """One read from the socket, and every packet in it."""
        self._unread = None
        while (outcome := super()._packet_read()) <= 0 and self._unread and self._unread.tell() < self._unread_bytes:
            pass
        return outcome

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._unread is None:
            received = super()._sock_recv(_READ_BYTES)
            self._unread, self._unread_bytes = io.BytesIO(received), len(received)
        if not (data := self._unread.read(bufsize)) and self._unread_bytes:
            raise BlockingIOError  # paho resumes the packet after its next wait
        return data

    def _handle_publish(self) -> MQTTErrorCode:
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        qos, topic_end = flags >> 1 & 3, 2 + int.from_bytes(packet[:2])
        start = id_end = topic_end + (2 if qos else 0)
        if self._protocol == MQTTv5:  # no property is of use here
            start += sum(VariableByteIntegers.decode(packet[start : start + 4])) if packet[start] else 1
        if self.on_raw_message:
            message_id = int.from_bytes(packet[topic_end:id_end])
            self.on_raw_message(packet[2:topic_end], packet[start:], message_id, qos, flags & 1 == 1)
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        if len(packet := self._in_packet["packet"]) > 3:
            return super()._handle_pubackcomp(cmd)
        with self._out_message_mutex:
            is_awaited = (message_id := int.from_bytes(packet[:2])) in self._out_messages
            return self._do_on_publish(message_id, *_SUCCESS) if is_awaited else MQTTErrorCode.MQTT_ERR_SUCCESS
