"""Passwords and keys, from a file or the environment."""

import os
from pathlib import Path

from metercast.agent.errors import UserError


def read_secret(file: Path | None, variable: str) -> str | None:
    if not file:
        return os.environ.get(variable)
    try:
        return file.read_text("utf-8-sig").strip("\r\n")
    except OSError as error:
        raise UserError(f"The secret in {file} can't be read: {error.strerror}.") from None
    except UnicodeError:
        raise UserError(f"The secret in {file} is not UTF-8 text. Save it again as UTF-8.") from None
