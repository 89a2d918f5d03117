"""A scratch project, and the time and memory of a command."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.project import Project


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            yield project
        finally:
            project.stop_all()


def timed(folder, *command):
    """Wall seconds and peak resident MB. Linux never reports less than this process's own memory."""
    began_s = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, *command], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return f"{time.monotonic() - began_s:.2f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def resident_mb(pid):
    """Its highest so far."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
