"""Time every feature through each interface, beside peers. Linux only. docs/speed.md gives the method.

python -m tools.benchmark DATA --write docs/speed.md
"""

import argparse
import os
import platform
import re
import resource
import sys
import tempfile
import time
import traceback
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_limits

from rtmeta.output import atomic_write
from tools.benchmark import clocks, live, plugins, recordings, scaling, serving, startup, tables
from tools.benchmark.features import Bench
from tools.benchmark.inputs import FULL, QUICK, Inputs
from tools.telephony.harness import ROOT

SECTIONS = {
    section.__name__: section
    for section in (
        *(recordings.peers, live.streams, serving.server, plugins.plugins),
        *(recordings.interfaces, recordings.formats, scaling.cores, startup.startup),
    )
}
_PACKAGES = ("numba", "onnxruntime", "praat-parselmouth", "silero-vad", "resemblyzer", "pipecat-ai", "livekit-agents")


def machine() -> str:
    described = Path("/proc/cpuinfo").read_text()
    processor = re.findall(r"model name\s*: (.*)", described) or [platform.machine()]
    versions = [f"{name} {found.version}" for name in _PACKAGES for found in metadata.distributions(name=name)]
    vectors = "with VNNI" if re.search(r"avx(512)?_vnni", described) else "with no VNNI"
    hardware = (
        f"{processor[0]} {vectors}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f} at the start"
    )
    return f"{hardware}. Python {platform.python_version()}, {', '.join(versions)}."


def _restart_untuned() -> None:
    """Users set none of these, and they act from a process's start."""
    plain = {name: value for name, value in os.environ.items() if not re.match(r"MALLOC_|\w+_NUM_THREADS", name)}
    if len(plain) < len(os.environ):
        os.execve(sys.executable, sys.orig_argv, plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with speech/manifest.csv, whose test split is read")
    parser.add_argument("--only", choices=SECTIONS, action="append", help="this section alone; may be repeated")
    parser.add_argument("--quick", action="store_true", help="small inputs: shows that it runs, not how fast")
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "benchmark", help="where inputs are kept")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="replace each table in this page as it is measured")
    options = parser.parse_args()
    _restart_untuned()
    names = options.only or list(SECTIONS)
    try:
        inputs = Inputs(options.data, options.cache, QUICK if options.quick else FULL)
        for name in ["machine", *names] if options.write else []:
            tables.replace(options.write.read_text(), name, "")
    except OSError as error:
        parser.error(f"{error.filename}: {error.strerror}")

    def publish(name: str, text: str) -> None:
        print(f"## {name}\n\n{text}\n", flush=True)
        if options.write:
            page = tables.replace(options.write.read_text(), name, text)
            with atomic_write(options.write) as file:
                file.write(page)

    publish("machine", machine() + (" A quick run, on small inputs." if options.quick else ""))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    clocks.python("-m", "rtmeta", "warmup")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        bench, failed = Bench(inputs, Path(scratch)), []
        for name in names:
            started = time.perf_counter()
            try:
                text = SECTIONS[name](bench)
            except Exception:  # The other sections are still worth their minutes.
                traceback.print_exc()
                text = "This measurement failed."
                failed.append(name)
            publish(name, text)
            print(f"{name} took {time.perf_counter() - started:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
