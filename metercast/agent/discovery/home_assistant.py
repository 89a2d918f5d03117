"""Read the discovery messages in which devices describe their fields to Home Assistant."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2
from jinja2 import nodes

from metercast.agent.discovery.quantities import Label

_LONGEST_TEMPLATE = 1000
_KEEP_THE_VALUE = {"float", "int", "round", "default", "is_defined", "string", "trim"}


class _Term(NamedTuple):
    """A field, multiplied by a number."""

    path: str
    scale: float = 1.0
    is_exact: bool = True


def announced_fields(topic: str, announcement: Any) -> Iterator[tuple[str, str, Label]]:
    """Each field's topic, JMESPath and label. Keys may be abbreviated, and a topic may start with ~."""
    if not isinstance(announcement, dict):
        return
    components = announcement.get("components") or announcement.get("cmps")
    for part in components.values() if isinstance(components, dict) else [{}]:
        entity = announcement | part if isinstance(part, dict) else announcement
        state_topic, unit, template, device_class, platform, name = (
            str(entity.get(key) or entity.get(short) or "")
            for key, short in (
                ("state_topic", "stat_t"),
                ("unit_of_measurement", "unit_of_meas"),
                ("value_template", "val_tpl"),
                ("device_class", "dev_cla"),
                ("platform", "p"),
                ("name", "name"),
            )
        )
        if term := _read_template(template):
            # A number or a thermostat is something that people set. So are most things that can be commanded.
            is_setting = (platform if components else topic.split("/")[1]) != "sensor"
            label = Label(unit, term.scale, f"{name} {device_class}", term.is_exact, is_setting)
            yield state_topic.replace("~", str(entity.get("~", ""))), term.path, label


def _read_template(template: str) -> _Term | None:
    """The template is parsed, and never run.

    >>> _read_template("{{ (value_json['a b'].e | float / 1000) | round(2) }}")
    _Term(path='"a b".e', scale=0.001, is_exact=True)
    """
    if not template:
        return _Term("")
    try:
        tree = jinja2.Environment(autoescape=True).parse(template[:_LONGEST_TEMPLATE])
        shown = [term for output in tree.find_all(nodes.Output) for node in output.nodes if (term := _term(node))]
        term = _one_of(shown) or _inexact(tree)
    except jinja2.TemplateSyntaxError, RecursionError, OverflowError:
        return None
    return term if not term or 1e-9 < abs(term.scale) < 1e9 else _Term(term.path, is_exact=False)


def _term(node: nodes.Node) -> _Term | None:
    if (path := _path(node)) is not None:
        return _Term(path)
    match node:
        case nodes.Filter(name=name, node=nodes.Node() as inner) if name in _KEEP_THE_VALUE:
            return _term(inner)
        case nodes.Call(node=nodes.Name(name="float" | "int"), args=[inner, *_]):
            return _term(inner)
        case nodes.Neg(node=inner):
            return _scaled(inner, -1)
        case nodes.Filter(name="multiply", node=nodes.Node() as inner, args=[by]):
            return _scaled(inner, _constant(by))
        case nodes.Mul(left=left, right=right):
            inner, by = (right, left) if math.isfinite(_constant(left)) else (left, right)
            return _scaled(inner, _constant(by))
        case nodes.Div(left=inner, right=by) | nodes.FloorDiv(left=inner, right=by):
            return _scaled(inner, 1 / (_constant(by) or math.nan))
        case nodes.CondExpr(expr1=first, expr2=second):
            return _one_of([term for branch in (first, second) if branch and (term := _term(branch))])
    return _inexact(node)


def _one_of(branches: list[_Term]) -> _Term | None:
    return branches[0]._replace(is_exact=branches[0].is_exact and len(set(branches)) == 1) if branches else None


def _inexact(node: nodes.Node) -> _Term | None:
    """The first field that something too involved mentions."""
    if (path := _path(node)) is not None:
        return _Term(path, is_exact=False)
    return next(filter(None, map(_inexact, node.iter_child_nodes())), None)


def _scaled(node: nodes.Node, factor: float) -> _Term | None:
    term = _term(node)
    return term and term._replace(scale=term.scale * factor)


def _constant(node: nodes.Node) -> float:
    match node:
        case nodes.Const(value=int() | float() as number):
            return float(number)
        case nodes.Neg(node=inner):
            return -_constant(inner)
        case nodes.Filter(name="float", node=nodes.Node() as inner):
            return _constant(inner)
    return math.nan


def _path(node: nodes.Node) -> str | None:
    match node:
        case nodes.Name(name="value" | "value_json"):
            return ""
        case (
            nodes.Call(node=nodes.Getattr(node=inner, attr="get"), args=[nodes.Const(value=key), *_])
            | nodes.Getitem(node=inner, arg=nodes.Const(value=key))
            | nodes.Getattr(node=inner, attr=key)
        ) if (path := _path(inner)) is not None:
            if not isinstance(key, str):
                return f"{path}[{key}]"
            name = key if key.isidentifier() and key.isascii() else json.dumps(key)
            return f"{path}.{name}" if path else name
    return None
