"""Sparkplug B's topics and payloads. A metric may go by an alias that a birth message gave it."""

import zlib
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from metercast.agent.readings.decode import Rejected

NAMESPACE = "spBv1.0"
UNPACKED_BYTES = 4 << 20
METRICS_PER_MESSAGE = 100_000
_NAME_CHARACTERS = 1000
_COMPRESSED = "SPBV1.0_COMPRESSED"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BITS_OF_SIGNED_TYPE = {1: 8, 2: 16, 3: 32, 4: 64}
_BOOLEAN = 11
_GOOD_QUALITIES = range(192, 256)  # Sparkplug's GOOD is 192; the rest are OPC's and Ignition's shades of good
# The fields that metercast reads, with their numbers. Protobuf skips the rest. A * marks a list.
_SCHEMA = {
    "Payload": "uint64 timestamp 1, Metric* metrics 2, uint64 seq 3, string uuid 4, bytes body 5",
    "Metric": "string name 1, uint64 alias 2, uint64 timestamp 3, uint32 datatype 4, bool is_historical 5, "
    "bool is_null 7, PropertySet properties 9, uint32 int_value 10, uint64 long_value 11, float float_value 12, "
    "double double_value 13, bool boolean_value 14, string string_value 15, Template template_value 18",
    "Template": "Metric* metrics 2, bool is_definition 5",
    "PropertySet": "string* keys 1, PropertyValue* values 2",
    "PropertyValue": "uint32 int_value 3, uint64 long_value 4, string string_value 8",
}

# What a device's birth defined: under each metric's name, and under "#ALIAS", its name, data type and first value.
Definitions = dict[str, Any]


class Metric(NamedTuple):
    name: str  # "instance/member" in a template, and empty if its alias is unknown
    time_ms: int | None
    value: float | str | None
    is_historical: bool = False
    is_bad: bool = False
    by_alias: bool = False
    alias: int | None = None
    datatype: int = 0
    unit: str = ""


@cache
def payload_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    types = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        message = schema.message_type.add(name=message_name)
        for kind, name, number in map(str.split, fields.split(",")):
            label = types.LABEL_REPEATED if kind.endswith("*") else types.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if kind.rstrip("*") in _SCHEMA:
                field.type, field.type_name = types.TYPE_MESSAGE, kind.rstrip("*")
            else:
                field.type = getattr(types, f"TYPE_{kind.rstrip('*').upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


def with_message_type(topic: str, message_type: str) -> str:
    levels = topic.split("/")
    return "/".join([*levels[:2], message_type, *levels[3:]])


def data_topic(topic: str) -> str:
    """Of the node or device that this topic belongs to."""
    return with_message_type(topic, "DDATA" if topic.count("/") == 4 else "NDATA")


def node_topic(topic: str, message_type: str) -> str:
    return "/".join(with_message_type(topic, message_type).split("/")[:4])


def rebirth_request(topic: str, now_s: float) -> tuple[str, bytes]:
    payload = payload_class()(timestamp=int(now_s * 1000))
    payload.metrics.add(name="Node Control/Rebirth", timestamp=payload.timestamp, datatype=_BOOLEAN, boolean_value=True)
    return node_topic(topic, "NCMD"), payload.SerializeToString()


def parse_payload(data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        outer = payload_class().FromString(data)
        if outer.uuid != _COMPRESSED:
            return outer
        unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
        unpacked = unpacker.decompress(outer.body, UNPACKED_BYTES + 1)
        if len(unpacked) > UNPACKED_BYTES:
            raise Rejected("too_large")
        if not unpacker.eof:
            raise Rejected("bad_protobuf")
        inner = payload_class().FromString(unpacked)
    except DecodeError, zlib.error:
        raise Rejected("bad_protobuf") from None
    for name in ("timestamp", "seq"):
        if outer.HasField(name) and not inner.HasField(name):
            setattr(inner, name, getattr(outer, name))
    return inner


def read_metrics(payload: Any, known: Definitions) -> list[Metric]:
    """The payload's metrics, each followed by its members if it is a template."""
    top = Metric("", payload.timestamp or None, None)
    metrics = list(islice(_flattened(payload.metrics, top, known), METRICS_PER_MESSAGE + 1))
    if len(metrics) > METRICS_PER_MESSAGE:
        raise Rejected("too_large")
    return metrics


def definitions(birth: list[Metric]) -> Definitions:
    known = {}
    for metric in birth:
        first_value = None if isinstance(metric.value, str) else metric.value
        known[metric.name] = [metric.name, metric.datatype, first_value]
        if metric.alias is not None:
            known[f"#{metric.alias}"] = known[metric.name]
    return known


def _flattened(metrics: Any, parent: Metric, known: Definitions) -> Iterator[Metric]:
    for metric in metrics:
        alias = metric.alias if metric.HasField("alias") else None
        name = f"{parent.name}/{metric.name}" if parent.name and metric.name else str(metric.name)
        if len(name) > _NAME_CHARACTERS:
            raise Rejected("too_large")
        name, datatype, *_ = known.get(name or f"#{alias}", (name, 0))
        properties = (
            dict(zip(metric.properties.keys, metric.properties.values, strict=False))
            if metric.HasField("properties")
            else {}
        )
        quality = properties.get("Quality") or properties.get("quality")
        found = Metric(
            name,
            # A historical value is from some earlier time than the message that carries it.
            metric.timestamp or (None if metric.is_historical and not parent.is_historical else parent.time_ms),
            _value(metric, metric.datatype or datatype),
            is_historical=metric.is_historical or parent.is_historical,
            is_bad=parent.is_bad or (quality is not None and not _is_good(quality)),
            by_alias=parent.by_alias or not metric.name,
            alias=alias,
            datatype=metric.datatype,
            unit=str(properties["engUnit"].string_value) if "engUnit" in properties else "",
        )
        yield found
        if name and metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from _flattened(metric.template_value.metrics, found, known)


def _is_good(quality: Any) -> bool:
    return (quality.int_value or quality.long_value) in _GOOD_QUALITIES or quality.string_value[:4].lower() == "good"


def _value(metric: Any, datatype: int) -> float | str | None:
    fields = ("double_value", "float_value", "long_value", "int_value", "string_value")
    value = next((getattr(metric, field) for field in fields if metric.HasField(field)), None)
    if isinstance(value, int) and (bits := _BITS_OF_SIGNED_TYPE.get(datatype)):
        value = (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    return None if metric.is_null else value
