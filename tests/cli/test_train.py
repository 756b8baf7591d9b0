import json

import pytest

from tests.training.support import write_corpus, write_table

pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def corpus(tmp_path, voices):
    rows = write_corpus(tmp_path, voices)
    write_table(tmp_path / "voices.csv", [{"path": row["path"], "client_id": row["speaker"]} for row in rows])


def test_a_trained_model_serves_analyze(run_here):
    status, out, stages = run_here("train", "calls.csv", "--label", "pitch", "--out", "m.onnx", "--steps", 40)
    assert status == 0 and "Wrote m.onnx" in out
    assert stages == ["Checking...", "Augmenting...", "Fitting...", "Calibrating...", "Evaluating..."]
    _, out, _ = run_here("analyze", "audio/male/m0/0.wav", "--model", "m.onnx", "--json")
    assert json.loads(out)["label"] == "low"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("calls.csv --out m.onnx", "no column 'label', only path, speaker, gender"),
        ("calls.csv --label gender --out calls.csv", "must end in .onnx"),
        ("calls.csv --label gender --out no/m.onnx", "cannot write no/m.onnx"),
        ("calls.csv --label gender --out m.onnx --where pitch=low", "two or more classes"),
        ("calls.csv --label gender --out m.onnx --from gone", "model gone"),
        ("calls.csv --label gender --out m.onnx --from gender --scratch", "choose one"),
        ("calls.csv --label gender --out m.onnx --noise gone", "gone: No such file"),
        ("voices.csv --label client_id --out m.onnx", "Common Voice"),
    ],
)
def test_one_line_for_bad_input(run_here, tmp_path, arguments, cause):
    status, out, complaints = run_here("train", *arguments.split())
    assert (status, out, len(complaints)) == (1, "", 1)
    assert cause in complaints[0]
    assert not (tmp_path / "m.onnx").exists()
