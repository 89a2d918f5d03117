"""Commands for setting up meters: find them on the broker, and check the rules."""

import logging
import sys
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from metercast.agent.cli.shared import DEFAULT_CONFIG, ConfigOption, print_table, read_config
from metercast.agent.errors import UserError

if TYPE_CHECKING:
    from metercast.agent.config.rules import Rule
    from metercast.agent.discovery.check import RuleReport

app = typer.Typer()

_METERS_SHOWN = 50
SecondsOption = Annotated[float, typer.Option(min=0, help="How long to listen. Ctrl-C ends it sooner.")]


@app.command(epilog="Example: metercast discover --seconds 120 >> config.toml")
def discover(
    seconds: SecondsOption = 60,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="FILTER", help="Where to listen; by default everywhere.")
    ] = None,
    capture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read a `mosquitto_sub -F %j` capture instead.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Listen to the broker, and print [[meters]] rules for what looks like a meter, and [weather] for a sensor."""
    from metercast.agent.broker.listen import listen
    from metercast.agent.cli.shared import checked
    from metercast.agent.config.fields import check_topic_filter
    from metercast.agent.config.section import DEFAULT_SITE
    from metercast.agent.discovery.survey import Survey
    from metercast.agent.readings.captures import read_capture

    logging.getLogger("metercast").setLevel(logging.ERROR)
    settings = read_config(config)
    survey = Survey(settings.mqtt.prefix, settings.site.timezone)
    if capture:
        with capture.open("rb") as lines:
            for message in read_capture(lines, []):
                survey.see(message)
    else:
        # "#" matches no topic that starts with "$", as AWS IoT SiteWise's do.
        filters = [checked("--topic", check_topic_filter, text) for text in topic or ["#", "$aws/sitewise/#"]]
        print(f"Listening for {seconds:g} s. Ctrl-C ends it sooner.", file=sys.stderr)
        for refused in listen(settings.mqtt, filters, seconds, lambda message, _: survey.see(message)):
            print(f"The broker refused {refused!r}; name topics that it allows with --topic.", file=sys.stderr)
    rules = survey.rules()
    print(f"\n{rules}", end="")
    for line in _first([f"{meter}: {message}" for meter, message in sorted(survey.wrong_clocks(rules).items())]):
        print(f"\n# {line}")
        print(line, file=sys.stderr)
    own_weather = settings.weather_of(DEFAULT_SITE)
    if not (own_weather and own_weather.topic) and (weather := survey.weather()):
        # A second [weather] heading would make the file invalid.
        print(
            f"\n# Add these keys to your weather table:\n{indent(weather, '# ')}" if own_weather else f"\n{weather}",
            end="",
        )
    advice = (
        "Once they are in the config, run `metercast check`."
        if rules
        else "Meters may report only every 15 minutes: try --seconds 1800."
    )
    print(f"Topics heard: {len(survey.topics)}. Rules proposed: {rules.count('[[meters]]')}. {advice}", file=sys.stderr)


@app.command(epilog="Example: metercast check --seconds 120")
def check(seconds: SecondsOption = 10, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Validate the config, connect, and show what each rule matches and decodes. Nothing is stored."""
    from metercast.agent.broker.listen import listen
    from metercast.agent.broker.probe import probe_broker
    from metercast.agent.config.rules import PLACEHOLDER
    from metercast.agent.discovery.check import Check, unknown_hours
    from metercast.agent.discovery.near_ids import split_meters
    from metercast.agent.files.calendars import load_calendars, region_notes
    from metercast.agent.readings.notes import stored_notes
    from metercast.agent.records.catalogue import Catalogue
    from metercast.agent.store.database import FILE_NAME, Store
    from metercast.agent.training.schedule import TrainingSchedule

    logging.getLogger("metercast").setLevel(logging.ERROR)
    settings, notes = read_config(config), {}
    TrainingSchedule(settings.training.schedule, settings.site.timezone)
    for site in settings.all_sites:
        load_calendars(settings, site)
    print(f"{config} is valid.", *region_notes(settings), sep="\n", flush=True)
    if has_store := (settings.store.path / FILE_NAME).exists():
        with Store(settings.store.path) as store:
            notes = stored_notes(store)
            for fault in Catalogue(store, settings).faults:
                print(fault)
            for line in _first(unknown_hours(store, settings)):
                print(line)
    findings = probe_broker(settings)
    for note in findings.notes:
        print(f"Warning: {note}")
    heard = Check(settings, notes)
    print(f"Listening for {seconds:g} s. Ctrl-C ends it sooner.", file=sys.stderr)
    refused = listen(settings.mqtt, heard.router.filters, seconds if heard.router.filters else 0, heard.see)

    for number, rule in enumerate(settings.meters, 1):
        _print_rule(number, rule, heard.rules[number])
    for (site, is_forecast), shown in heard.weather.items():
        print(f"\nWeather at site {site}: {', '.join(shown.values())}, {'a forecast' if is_forecast else 'measured'}")
    for reason, count in heard.rules[0].rejections.most_common():
        print(f"Weather rejected {count}: {reason}")
    advice = _first(heard.advice())
    if has_store:
        fed = {meter for report in heard.rules.values() for meter in report.meters}
        fed |= {rule.id for rule in settings.meters if not PLACEHOLDER.search(rule.id)}
        with Store(settings.store.path) as store:
            advice += _first(list(split_meters(store, fed)))
    for line in advice:
        print(f"\n{line}")
    if refused:
        findings.problems.append(f"The broker refused {', '.join(refused)}. Check its access list.")
    if findings.problems:
        raise UserError("\n".join(findings.problems))


def _print_rule(number: int, rule: Rule, report: RuleReport) -> None:
    print(f"\nRule {number}, {rule.topic}: {len(report.meters)} meters")
    rows = [
        (
            meter,
            found.readings,
            f"{found.last[1]:.10g} {rule.unit.name}",
            "needs two readings" if found.implied_kw is None else f"{found.implied_kw:,.3f}",
        )
        for meter, found in sorted(report.meters.items())
    ]
    if rows:
        rate = "m3/h" if rule.kind == "water" else "kW"
        print_table(["meter", "readings", "last value", f"implied {rate}"], rows[:_METERS_SHOWN])
    elif not report.rejections:
        print("No message came. Check the topic, or listen for longer with --seconds.")
    for line in report.remarks():
        print(line)


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _METERS_SHOWN
    return lines if more <= 0 else [*lines[:_METERS_SHOWN], f"There are {more:,} more like these."]
