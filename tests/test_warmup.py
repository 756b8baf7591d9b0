import subprocess
import sys

from tools.telephony.harness import ROOT

SCRIPT = """
import gc, numba, numpy as np, rtmeta
from rtmeta.cli.commands import warmup
from rtmeta.warmup import warm_up
from tests.telephony.support import clip, voice

def compiled():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(each.__module__, each.__name__, str(types)) for each in kernels for types in each.signatures}

engine = rtmeta.Engine()
warm_up(engine)
before = compiled()
for encoding, rate in [("mulaw", 8000), ("s16le", 48000), ("f32le", 22050)]:
    stream, monitor = engine.stream(rate, encoding), engine.monitor(rate, encoding, outbound=True)
    assert any(stream.push(packet) for packet in voice("male", encoding, rate))
    assert [event for packet in voice("male", encoding, rate) for event in monitor.push(packet)]
assert before and compiled() == before, compiled() - before

warmup.command()
before = compiled()
speech = np.frombuffer(b"".join(voice("male")), np.int16)
for source in clip("male"), np.stack([speech, np.roll(speech, 800) // 30]):
    for each in engine, rtmeta.Engine("lin2003"):
        assert each.analyze(source, sample_rate=8000).label == "male"
        assert each.frames(source, sample_rate=8000).speech.any() and each.segment(source, sample_rate=8000)
    assert engine.segment(source, sample_rate=8000, diarize=True)
assert engine.tracker().push(speech)
# These two were compiled along with the kernels that call them, and are now only read from the disk.
late = [each for each in compiled() - before if not each[1].startswith(("_presence", "_own_presence"))]
assert not late, late
"""


def test_nothing_has_to_wait_for_the_compiler_after_a_warm_up():
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
