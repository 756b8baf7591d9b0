"""What a piece of work costs, in this process or in one of its own."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tools.telephony.harness import ROOT

Work = Callable[[], object]

# A child's peak memory starts from its parent's, so commands are started by this small program and not by us.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print([usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6])
"""


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float = float("nan")


def once(work: Work, cpu_clock: Callable[[], float] = time.process_time) -> Cost:
    cpu_before_s, started = cpu_clock(), time.perf_counter()
    work()
    return Cost(cpu_clock() - cpu_before_s, time.perf_counter() - started)


def typical(trial: Callable[[], Cost], patience_s: float) -> Cost:
    """The medians of as many trials as start within `patience_s`. Unlike a minimum, they favour no size of job."""
    give_up_at, costs = time.perf_counter() + patience_s, [trial()]
    while time.perf_counter() < give_up_at:
        costs.append(trial())
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def warm(work: Work, patience_s: float, cpu_clock: Callable[[], float] = time.process_time) -> Cost:
    """The typical cost, after one run that loads code and fills caches."""
    work()
    return typical(lambda: once(work, cpu_clock), patience_s)


def python(*arguments: object, env: Mapping[str, str] = {}) -> Cost:
    """A whole run of the interpreter, with its start and its workers."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, input="", capture_output=True, text=True, cwd=ROOT, env={**os.environ, **env})
    if done.returncode:
        raise RuntimeError(f"{arguments} failed: {done.stderr}")
    return Cost(*json.loads(done.stdout))
