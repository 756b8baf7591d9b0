import doctest
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.data.conditions import in_condition
from rtmeta.data.manifest import read_manifest
from rtmeta.data.recordings import load_noises, load_voice, voice_onset
from rtmeta.data.scenes import SCENES, make_scene
from rtmeta.training.evaluation import evaluate
from tests.training.support import write_table


def report_on(folder, rows, **options):
    return evaluate(write_table(folder / "m.csv", rows), **options).reports[0]


def test_known_faults_give_their_rates(tmp_path, rows):
    soundfile.write(tmp_path / "silent.wav", np.zeros(8000), 8000)
    rows[0]["path"], rows[12]["gender"] = "silent.wav", "female"
    report = report_on(tmp_path, rows, by=["age:30,60"], min_confidence=0.6)
    assert report.confusion == {"female": {"female": 11, "male": 1, "unknown": 1}, "male": {"male": 11}}
    female = report.by_label["female"]
    assert (female.recordings, female.speakers) == (13, 7)
    assert (female.live.wrong.value, female.live.unknown.value) == pytest.approx((1 / 13, 1 / 13))
    assert report.overall.error_whole.value == pytest.approx(1.5 / 13 / 2)  # A tie is half an error.
    bands = report.by_column["age"]
    assert {name: band.recordings for name, band in bands.items()} == {
        "under 30": 4,
        "30 to under 60": 12,
        "60 and over": 8,
    }
    assert bands["under 30"].live.wrong.value > 0 == bands["60 and over"].live.wrong.value
    assert sum(band.answers for band in report.calibration) == 23
    kept = [at.kept_share for at in report.by_sampling_rate]
    assert kept == sorted(kept, reverse=True) and kept[-1] < kept[0] / 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("channels", [1, 2])
def test_absurd_samples_are_refused_by_their_files_name(tmp_path, rows, value, channels):
    soundfile.write(tmp_path / "odd.wav", np.resize([value, 0, 0], (8000, channels)), 8000, "FLOAT")
    with pytest.raises(rtmeta.AudioError, match=r"line 2: .*odd\.wav: the audio holds NaN"):
        report_on(tmp_path, [rows[0] | {"path": "odd.wav"}])


def test_a_missing_number_is_in_no_band(tmp_path, rows):
    rows[0]["age"], rows[1]["age"] = "NaN", ""
    assert set(report_on(tmp_path, rows[:3], by=["age:40"]).by_column["age"]) == {"(blank)", "under 40"}


def test_one_path_of_noise_is_not_taken_for_a_list_of_letters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("hiss.wav", np.random.default_rng(0).uniform(-0.1, 0.1, 800), 8000)
    assert len(load_noises("hiss.wav")) == 1


def test_each_setting_is_what_a_stream_gives(tmp_path, rows):
    samples, _ = soundfile.read(tmp_path / rows[0]["path"], dtype="float32")
    engine = rtmeta.Engine("lin2003")
    for at in report_on(tmp_path, rows[:1], models=engine).by_setting:
        stream = engine.stream(8000, min_confidence=at.min_confidence, max_speech_s=at.max_speech_s)
        decision = stream.push(samples) or stream.finish()
        wait_s = decision.time_s - voice_onset(samples) / 8000
        assert at.live.median_wait_s == (None if decision.label == "unknown" else pytest.approx(wait_s))


def test_the_wait_starts_with_speech_and_not_with_ringback(voices):
    time_s = np.arange(16000) / 8000
    ringback = 0.4 * (np.sin(2 * np.pi * 440 * time_s) + np.sin(2 * np.pi * 480 * time_s))
    late = np.concatenate([ringback, np.zeros(4000), voices["male"]]).astype(np.float32)
    assert voice_onset(late) - 20000 == pytest.approx(voice_onset(voices["male"]), abs=400)
    assert voice_onset(np.zeros(8000, np.float32)) is None


def test_the_phone_condition_cuts_the_bass():
    noise = np.random.default_rng(0).standard_normal(8000).astype(np.float32)
    power = np.abs(np.fft.rfft(in_condition(noise, "phone", np.random.default_rng(0)))) ** 2
    assert power[:150].mean() < power[500:3000].mean() / 100


def test_models_and_conditions_are_all_reported_and_repeatable(tmp_path, rows):
    table = write_table(tmp_path / "m.csv", rows[10:14])
    first, second = (evaluate(table, ["gender", "lin2003"], conditions=["phone", "noisy"]) for _ in range(2))
    assert first == second
    found = json.loads(first.to_json())
    assert found["format_version"] == 1
    assert [(r["model"], r["condition"]) for r in found["reports"]] == [
        (model, condition) for model in ("gender", "lin2003") for condition in ("phone", "noisy")
    ]


@pytest.fixture
def two_speakers(tmp_path, rows):
    return write_table(tmp_path / "m.csv", [rows[0], rows[-1]])


def test_the_caller_is_found_in_every_scene(two_speakers):
    from rtmeta.training.page import to_html

    evaluation = evaluate(two_speakers, conditions=SCENES)
    reports = {report.condition: report for report in evaluation.reports}
    nobody = reports.pop("echo-only")
    assert (nobody.overall.live.unknown.value, nobody.overall.error_1s, nobody.by_wait) == (1, None, [])
    for scene, report in reports.items():
        assert report.overall.live.wrong.value == 0, scene
        assert scene == "word" or report.overall.error_whole.value == 0, scene
    assert "echo-only" in to_html(evaluation)


@pytest.mark.parametrize("scene", ["loud-echo", "echo-only"])
def test_a_label_before_the_caller_speaks_is_wrong_even_if_it_is_the_caller_s(tmp_path, rows, monkeypatch, scene):
    monkeypatch.setattr("rtmeta.Stream.push_prompt", lambda *_: None)
    monkeypatch.setattr("rtmeta.data.scenes._FAINT_ECHO_DB", (0, 0))
    monkeypatch.setattr("rtmeta.data.scenes._LOUD_ECHO_DB", (0, 0))
    prompt = tmp_path / rows[0]["path"]
    report = report_on(tmp_path, rows[:1], conditions=[scene], other_voices=prompt, min_confidence=0.6)
    assert report.confusion == {"female": {"female": 1}}
    assert (report.overall.live.wrong.value, report.overall.live.median_wait_s) == (1, None)
    assert [band.right.value for band in report.calibration] == [0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("scene", "low_db", "high_db"), [("faint-echo", -38, -24), ("loud-echo", -20, -2), ("television", -28, -14)]
)
def test_the_other_voice_comes_first_at_its_stated_level(scene, low_db, high_db, seed):
    steady = np.random.default_rng(seed).standard_normal(48000).astype(np.float32)
    call = make_scene(scene, steady, [steady[::-1]], np.random.default_rng(seed))
    before, caller = call.samples[4000 : min(call.onset, 20000)], call.samples[call.onset :][:40000]
    assert low_db - 3 < 20 * np.log10(before.std() / caller.std()) < high_db + 3
    assert (call.prompt is not None) == (scene == "loud-echo")


@pytest.mark.parametrize("size", [0, 100, 8000])
def test_a_recording_with_no_sound_is_unknown_in_a_scene(tmp_path, rows, size):
    soundfile.write(tmp_path / "silent.wav", np.zeros(size + 1), 8000)
    table = write_table(tmp_path / "m.csv", [rows[0] | {"path": "silent.wav"}])
    for report in evaluate(table, conditions=["word", "speakerphone"]).reports:
        assert report.confusion == {"female": {"unknown": 1}}


def test_a_speaker_is_never_their_own_television(tmp_path, rows):
    with pytest.raises(rtmeta.OptionError, match="television needs a second voice"):
        report_on(tmp_path, rows[:2], conditions=["television"])


def test_the_test_split_is_the_default(tmp_path, rows):
    rows = [row | {"split": "test" if row["speaker"].endswith("0") else "train"} for row in rows]
    assert [report_on(tmp_path, rows, split=split).overall.recordings for split in (None, "all")] == [4, 24]


def test_two_parties_are_never_guessed_between(tmp_path, voices):
    female, male = (np.resize(voices[label], 24000) for label in ("female", "male"))
    soundfile.write(tmp_path / "call.wav", np.stack([female, male], axis=1), 8000)
    soundfile.write(tmp_path / "right.wav", np.stack([0 * male, male], axis=1), 8000)
    call = {"path": "call.wav", "gender": "male"}
    with pytest.raises(rtmeta.AudioError, match=r"line 2: .*call\.wav: its channels differ"):
        report_on(tmp_path, [call])
    with pytest.raises(rtmeta.AudioError, match="no channel 2"):
        report_on(tmp_path, [call], channel=2)
    both = [call | {"channel": 1}, call | {"channel": 0, "gender": "female"}, {"path": "right.wav", "gender": "male"}]
    assert report_on(tmp_path, both).confusion == {"female": {"female": 1}, "male": {"male": 2}}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label": "pitch"}, "no row has one of female, male in column pitch"),
        ({"by": ["site"]}, "no column 'site'"),
        ({"by": ["pitch:1,2"]}, "need numbers"),
        ({"where": {"pitch": "middle"}}, "no row is left with pitch middle"),
        ({"conditions": ["radio"]}, "the conditions are"),
        ({"max_speech_s": 0}, "max_speech_s"),
    ],
)
def test_bad_options(tmp_path, rows, options, cause):
    with pytest.raises(rtmeta.Error, match=cause):
        report_on(tmp_path, rows, **options)


def test_the_page_keeps_users_text_as_text(tmp_path, rows):
    from rtmeta.training.page import to_html

    evaluation = evaluate(write_table(tmp_path / "m.csv", [rows[0] | {"site": "<script>x</script>"}]), by=["site"])
    page = to_html(replace(evaluation, reports=[replace(evaluation.reports[0], model=r"$\oops$<i>")]))
    assert "&lt;script&gt;x" in page
    assert "<script" not in page and "<i>" not in page
    assert "data:image/svg+xml" in page


def test_it_loads_neither_torch_nor_matplotlib():
    code = "import sys, rtmeta.training.evaluation, rtmeta.strategies; print({'torch', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_manuals_example(tmp_path, rows, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testfile(
        str(Path(__file__).parents[2] / "docs/evaluation.md"), module_relative=False, encoding="utf-8"
    )
    assert results.attempted and not results.failed


def test_two_breakdowns_of_one_column_are_both_kept(tmp_path, rows):
    report = report_on(tmp_path, rows[:2], by=["age", "age:40"])
    assert {name: list(groups) for name, groups in report.by_column.items()} == {"age": ["20"], "age:40": ["under 40"]}


def test_a_voice_far_under_the_labelled_one_is_neither_scored_nor_trained_on(tmp_path, voices):
    own, other = voices["female"][:12000], np.tile(voices["male"], 3) / 16
    soundfile.write(tmp_path / "call.wav", np.concatenate([other, np.zeros(4000), own, np.zeros(4000), other]), 8000)
    report = report_on(tmp_path, [{"path": "call.wav", "gender": "female"}])
    assert report.confusion == {"female": {"female": 1}}
    assert report.overall.error_1s.value == report.overall.error_whole.value == 0
    loaded, start = load_voice(read_manifest(tmp_path / "m.csv").entries[0]), len(other) + 4000
    assert np.sum(loaded[: len(other)] ** 2) < 0.01 * np.sum(other**2)
    assert np.sum(loaded[start : start + len(own)] ** 2) > 0.98 * np.sum(own**2)


def test_a_recording_that_is_quiet_all_through_is_answered_and_counted(tmp_path, voices):
    for label, voice in voices.items():
        soundfile.write(tmp_path / f"{label}.wav", voice / (100 if label == "male" else 1), 8000)
    evaluation = evaluate(write_table(tmp_path / "m.csv", [{"path": f"{x}.wav", "gender": x} for x in voices]))
    assert evaluation.reports[0].confusion == {label: {label: 1} for label in voices}
    assert any(note.startswith("Recordings amplified for being quiet all through: 1.") for note in evaluation.notes)


def test_leaving_the_sweep_out_changes_no_other_figure(two_speakers):
    from rtmeta.training.page import to_html

    full, quick = (evaluate(two_speakers, conditions=["phone", "television"], sweep=each) for each in (True, False))
    assert quick.reports == [replace(report, by_setting=[], by_sampling_rate=[]) for report in full.reports]
    assert "television" in to_html(quick)
