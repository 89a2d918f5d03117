"""Sparkplug B: protobuf payloads whose metrics may go by the aliases that a birth message gave them."""

from functools import cache
from typing import Any, NamedTuple

from metercast.agent.readings.decode import Rejected

NAMESPACE = "spBv1.0"
_BITS_OF_SIGNED_TYPE = {1: 8, 2: 16, 3: 32, 4: 64}
_BOOLEAN = 11

# For each device, the name and data type of each metric, under its alias or else its name.
Births = dict[str, dict[str, tuple[str, int]]]


class Metric(NamedTuple):
    name: str
    time_ms: int | None
    value: float | str | None
    is_historical: bool


@cache
def payload_class() -> Any:
    """The fields of Sparkplug's schema that metercast reads. Protobuf skips the rest."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    types = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    metric, payload = schema.message_type.add(name="Metric"), schema.message_type.add(name="Payload")
    for number, name, kind in (
        (1, "name", types.TYPE_STRING),
        (2, "alias", types.TYPE_UINT64),
        (3, "timestamp", types.TYPE_UINT64),
        (4, "datatype", types.TYPE_UINT32),
        (5, "is_historical", types.TYPE_BOOL),
        (7, "is_null", types.TYPE_BOOL),
        (10, "int_value", types.TYPE_UINT32),
        (11, "long_value", types.TYPE_UINT64),
        (12, "float_value", types.TYPE_FLOAT),
        (13, "double_value", types.TYPE_DOUBLE),
        (14, "boolean_value", types.TYPE_BOOL),
        (15, "string_value", types.TYPE_STRING),
    ):
        metric.field.add(name=name, number=number, type=kind, label=types.LABEL_OPTIONAL)
    payload.field.add(name="timestamp", number=1, type=types.TYPE_UINT64, label=types.LABEL_OPTIONAL)
    payload.field.add(name="metrics", number=2, type=types.TYPE_MESSAGE, type_name="Metric", label=types.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def with_message_type(topic: str, message_type: str) -> str:
    levels = topic.split("/")
    return "/".join([*levels[:2], message_type, *levels[3:]])


def data_and_birth_filters(topic_filter: str) -> list[str]:
    owner = "D" if topic_filter.count("/") == 4 else "N"
    return [with_message_type(topic_filter, owner + kind) for kind in ("DATA", "BIRTH")]


def rebirth_request(topic: str, now_s: float) -> tuple[str, bytes]:
    payload = payload_class()(timestamp=int(now_s * 1000))
    payload.metrics.add(name="Node Control/Rebirth", timestamp=payload.timestamp, datatype=_BOOLEAN, boolean_value=True)
    return "/".join(with_message_type(topic, "NCMD").split("/")[:4]), payload.SerializeToString()


def read_metrics(topic: str, payload: bytes, births: Births) -> list[Metric]:
    """The message's metrics by name. A birth is recorded in `births`."""
    from google.protobuf.message import DecodeError

    try:
        message = payload_class().FromString(payload)
    except DecodeError:
        raise Rejected("bad_protobuf") from None
    device = with_message_type(topic, "")
    if topic.split("/")[2].endswith("BIRTH"):
        named = {str(metric.name): (str(metric.name), metric.datatype) for metric in message.metrics}
        births[device] = named | {f"#{m.alias}": named[str(m.name)] for m in message.metrics if m.HasField("alias")}
    known = births.get(device, {})
    metrics = []
    for metric in message.metrics:
        name, datatype = known.get(metric.name or f"#{metric.alias}", (metric.name, 0))
        if not name and not known:
            raise Rejected("no_birth")
        # A historical value is from some earlier time than the message that carries it.
        time_ms = metric.timestamp or (None if metric.is_historical else message.timestamp or None)
        metrics.append(Metric(name, time_ms, _value(metric, metric.datatype or datatype), metric.is_historical))
    return metrics


def _value(metric: Any, datatype: int) -> float | str | None:
    fields = ("double_value", "float_value", "long_value", "int_value", "string_value")
    value = next((getattr(metric, field) for field in fields if metric.HasField(field)), None)
    if isinstance(value, int) and (bits := _BITS_OF_SIGNED_TYPE.get(datatype)):
        value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return None if metric.is_null else value
