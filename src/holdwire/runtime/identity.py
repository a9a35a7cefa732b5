"""A name for a process that no later one can have. A process id alone gets reused."""

import re

import psutil


def of(pid: int) -> str:
    return f"{pid}:{psutil.Process(pid).create_time():.2f}"


def has_ended(identity: str) -> bool:
    pid = re.match(r"\d+", identity)
    return pid is not None and not psutil.pid_exists(int(pid[0]))
