"""The table on the latency of a first answer."""

from functools import partial

from tools.benchmark import clocks, peers
from tools.benchmark.features import Bench
from tools.benchmark.inputs import CLIP_S
from tools.benchmark.tables import Cell, table
from tools.telephony.harness import Server

_ANALYZE = "import rtmeta, sys; rtmeta.analyze(sys.argv[1])"
_PEER = """
import soundfile, sys
from tools.benchmark import peers
getattr(peers, sys.argv[1]).load()(*soundfile.read(sys.argv[2], dtype="float32"))
"""


def startup(bench: Bench) -> str:
    clip, rows = bench.inputs.file(CLIP_S), list[list[Cell]]()
    bench.engines["gender"].analyze(clip)  # Leaves the compiled code on disk.
    trials = {
        "`rtmeta.analyze(FILE)`": partial(clocks.python, "-c", _ANALYZE, clip),
        "`rtmeta analyze FILE`": partial(clocks.python, "-m", "rtmeta", "analyze", clip),
    }
    for name, trial in trials.items():
        cost = clocks.typical(trial, 3 * bench.sizes.patience_s)
        rows.append([name, cost.wall_s, cost.peak_mb])
    cost = clocks.python("-m", "rtmeta", "analyze", clip, env={"NUMBA_CACHE_DIR": str(bench.scratch / "compiled")})
    rows.append(["`rtmeta analyze FILE`, the first after installing", cost.wall_s, cost.peak_mb])
    servers: list[Server] = []
    wall_s = clocks.once(lambda: servers.append(Server())).wall_s
    with servers[0] as server:
        rows.append(["`rtmeta serve`, until it listens", wall_s, server.memory_mb()])
    for name in ("PRAAT", "SILERO"):
        peer = getattr(peers, name)
        rows.append([peer.title, *(clocks.python("-c", _PEER, name, clip)[1:] if peer.is_installed else (None, None))])
    return table(["From a new process", "Seconds", "Memory, MB"], rows)
