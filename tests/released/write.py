"""Write `stored/`. Run by hand with the old release: PYTHONPATH=OLD python tests/released/write.py"""

import dataclasses
import inspect
import json
import os
import re
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import soundfile
import soxr
import typer

import rtmeta
from rtmeta import triage
from rtmeta.cli.main import build_app

STORED = Path(__file__).resolve().parent / "stored"
CLIPS = STORED.parents[2] / "examples" / "clips"
RECOGNIZERS = ("embedding", "gmm-ubm", "fast-gmm")
_PUBLIC_MODULES = {
    "rtmeta": None,
    "rtmeta.triage": None,
    "rtmeta.strategies": None,
    "rtmeta.integrations.tap": ["Tap"],
    "rtmeta.training.page": ["to_html"],
    "rtmeta.training.plots": ["draw_waiting"],
}


def write_recordings(folder):
    """Enrol `people/` from each clip's first half, and search `archive/`, its second half under noise."""
    labels = {}
    for label, other in ("female", "male"), ("male", "female"):
        samples, rate_hz = soundfile.read(CLIPS / f"{label}.wav")
        first, second = np.array_split(soxr.resample(samples, rate_hz, 8000), 2)
        recordings = {f"people/{label}/first.wav": first}
        for number in range(6):
            name = f"{label}{number or ''}.wav"
            noise = np.random.default_rng(number).normal(0, second.std() * (number + 1) / 50, len(second))
            recordings[f"archive/{name}"] = second + noise
            labels[name] = other if number % 2 else label  # Refitting needs wrong answers too.
        for name, sound in recordings.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / name, sound / 2, 8000)
    (folder / "labels.csv").write_text("path,speaker\n" + "".join(f"{name},{who}\n" for name, who in labels.items()))


def _members(kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return sorted(name for name in {*dir(kind), *fields} if not name.startswith("_"))


def public_names():
    """Every command's options, and every exported function's parameters and class's members."""
    commands = typer.main.get_command(build_app()).commands
    names = {
        f"rtmeta {name}": [o for p in each.params for o in p.opts if o[0] == "-"] for name, each in commands.items()
    }
    for place, wanted in _PUBLIC_MODULES.items():
        module = import_module(place)
        for name in wanted or module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                names[f"{place}.{name}"] = list(inspect.signature(value).parameters)
            else:
                names[f"{place}.{name}"] = _members(value) if inspect.isclass(value) else []
    for kind in rtmeta.Engine, import_module("rtmeta.integrations.tap").Tap:
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if name == "__init__" or not name.startswith("_"):
                names[f"{kind.__name__}.{name}"] = list(inspect.signature(method).parameters)
    return names


def _write_manual(root):
    pages = [root / "README.md", *sorted(set(root.glob("docs/**/*.md")) - {root / "docs/architecture.md"})]
    code = " ".join(re.findall(r"```.+?```|`.+?`", "".join(page.read_text() for page in pages), re.S))
    shown = {"__init__", *re.findall(r"\w+", code)}
    names = {name: parts for name, parts in public_names().items() if re.split("[. ]", name)[-1] in shown}
    _write_json("names.json", {name: [p for p in names[name] if p[0] == "-" or p in shown] for name in names})
    with (STORED / "examples.txt").open("w") as file:
        for page in pages:
            blocks = re.findall(r"^```(?:pycon|python|sh|console|csv)\n.+?^```$", page.read_text(), re.M | re.S)
            if blocks := [block for block in blocks if not re.match(r"```sh\n(?!.*rtmeta )", block, re.S)]:
                print(f"=== {page.name}", *blocks, sep="\n", file=file)


def _write_json(name, by_line):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in by_line.items())
    (STORED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    from rtmeta.telephony.results import make_result
    from tests.training.support import write_corpus

    _write_manual(Path(rtmeta.__file__).parents[1])
    write_recordings(Path())
    speakers = triage.enroll("people")
    speakers.save(STORED / "speakers.npz")
    triage.refit("archive", speakers, "labels.csv").save(STORED / "fusion.json")
    fusion, run = triage.Fusion.load(STORED / "fusion.json"), triage.Run(cache=STORED / "cache.sqlite")
    for name in RECOGNIZERS:
        triage.search("archive", speakers, keep=1, triage=fusion, recognizer=name, run=run).save(STORED / f"{name}.csv")
    triage.rank("archive", run=run).save(STORED / "kept.csv")

    decisions = {name: rtmeta.Engine(name).analyze(CLIPS / "male.wav") for name in ("gender", "age")}
    results = [make_result("heard", "final", decisions), make_result("refused", "final", decisions, "too many calls")]
    _write_json("results.json", {result["call_id"]: result for result in results})

    voices = {name: soxr.resample(*soundfile.read(CLIPS / f"{name}.wav"), 8000) for name in ("female", "male")}
    write_corpus(Path(), voices)
    evaluation = json.loads(rtmeta.evaluate("calls.csv", ["lin2003"], by=["age:40"]).to_json())
    _write_json("evaluation.json", evaluation)
    rtmeta.train("calls.csv", "pitch", STORED / "pitch.onnx", start_from="lin2003", steps=100)
    engine = rtmeta.Engine(STORED / "pitch.onnx")
    _write_json("pitch.json", {name: vars(engine.analyze(CLIPS / f"{name}.wav")) for name in voices})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
