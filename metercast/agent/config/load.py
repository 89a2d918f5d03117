"""Read config.toml, and turn what is wrong with it into a message that names the key."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from metercast.agent.config.schema import Config
from metercast.agent.errors import UserError

_PLAIN_WORDS = {
    "missing": "is required; add it",
    "model_type": "must be a table, under a [heading]",
    "dict_type": "must be a table, under a [heading]",
    "list_type": "must be a list; tables in a list have [[double brackets]]",
}


def load_config(path: Path) -> Config:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise UserError(
            f"{path} does not exist. Name your config with --config, or make one with two lines: [site] and "
            'timezone = "Europe/London".'
        ) from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text, as TOML must be. Save it again as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: {error}. Text goes in straight quotes, and backslashes in 'single' ones.") from None
    if shard := os.environ.get("METERCAST_SHARD"):  # so that every shard can share one file
        document["shard"] = shard
    return parse_config(document, path)


def parse_config(document: dict[str, Any], path: Path) -> Config:
    try:
        return Config.model_validate({"site": {}} | document, context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise UserError("\n".join(f"{path}: {fault}" for fault in describe_faults(error))) from None


def describe_faults(error: ValidationError) -> list[str]:
    """Never quotes a value itself, since that may be a password."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:10]:
        place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
        reason = _PLAIN_WORDS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        faults.append(f"{place}: {reason}" if place else reason)
    return faults
