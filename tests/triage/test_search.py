import csv
import math
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import rtmeta
from rtmeta.triage import (
    Box,
    Fusion,
    Run,
    effectiveness,
    enroll,
    precision_at,
    rank,
    refit,
    right_answers,
    search,
)

EXAMPLE = Path(__file__).parents[2] / "examples/resemblyzer_recognizer.py"


def names(entries):
    return [Path(entry.path).stem for entry in entries]


def test_the_budget_goes_to_files_that_end_as_right_answers(archive, speakers):
    queue = search(archive, speakers, keep=0.2)
    scored = queue.having("scored")
    assert len(queue) == 20 and queue.entries[:4] == scored
    assert [hit.speaker for hit in scored] == [name.split("_")[0] for name in names(scored)]
    assert not any("-" in name for name in names(scored))
    assert [hit.score for hit in scored] == sorted((hit.score for hit in scored), reverse=True)
    assert scored[0].probability > 0.5
    assert all(hit.reason and hit.measures and hit.score is None for hit in queue.having("discarded"))
    assert names(queue.having("unreadable")) == ["broken"]
    assert [(cost.stage, cost.files) for cost in queue.costs] == [("Measuring", 20), ("Recognising", 4)]


def test_strangers_and_noise_are_improbable_even_with_one_speaker(archive):
    queue = search(archive, enroll({"her": archive / "female_45.wav"}), triage="none")
    assert [(Path(hit.path).stem, hit.reason) for hit in queue.having("discarded")] == [("silence", "no speech")]
    for hit in queue.having("scored"):
        if not (name := Path(hit.path).stem).startswith("female") or "-" in name:
            assert hit.probability < 0.1, name


@pytest.mark.parametrize("recognizer", ["embedding", "gmm-ubm", "fast-gmm"])
def test_each_recogniser_knows_the_recordings_it_enrolled(tmp_path, voices, write, recognizer):
    paths = {
        f"{label}{rate}": [write(tmp_path / f"{label}{rate}.wav", soxr.resample(samples, rate, 8000))]
        for label, samples in voices.items()
        for rate in (6500, 8000, 9500)
    }
    queue = search(tmp_path, enroll(paths), triage="none", recognizer=recognizer)
    assert [hit.speaker for hit in queue] == names(queue)
    assert all(hit.score > 0 and (hit.probability is None) == (recognizer != "embedding") for hit in queue)


def test_the_box_discards_by_each_threshold_and_says_which(archive, speakers):
    def fates(**thresholds):
        box = Box(**dict.fromkeys(("snr_db", "quality", "fast_score"), -math.inf) | thresholds)
        return [hit for hit in search(archive, speakers, triage=box) if hit.status != "unreadable"]

    for hits, is_in, reason in [
        (fates(snr_db=25), lambda hit: hit.measures.snr_db > 25, "SNR at or under 25 dB"),
        (fates(quality=3), lambda hit: hit.measures.quality > 3, "quality at or under 3"),
        (fates(fast_score=0), lambda hit: hit.priority > 0, "fast score at or under 0"),
    ]:
        hits = [hit for hit in hits if "silence" not in hit.path]
        assert {(hit.status, hit.reason, is_in(hit)) for hit in hits} == {
            ("scored", "", True),
            ("discarded", reason, False),
        }


def test_random_triage_follows_its_seed(archive, speakers):
    first, again, other = (search(archive, speakers, triage="random", keep=0.5, seed=seed) for seed in (1, 1, 2))
    assert first.entries == again.entries != other.entries
    assert first.costs[-1].files == 10


def test_a_long_call_gives_the_time_and_channel_of_the_match(tmp_path, halves, voices, write, noisy):
    speakers = enroll({"him": write(tmp_path / "him.wav", halves["male"][0])})
    call = np.zeros((60 * 8000, 2))
    call[:, 0] = np.resize(voices["female"], len(call))
    call[41 * 8000 :, 1][: len(halves["male"][1])] = halves["male"][1]
    call[:, 1] = noisy(call[:, 1], 30)
    (hit,) = search(write(tmp_path / "call.wav", call), speakers)
    assert (hit.channel, hit.measures.duration_s) == (1, 60) and hit.time_s == pytest.approx(41, abs=0.6)
    assert (hit.stretches[0][0], hit.stretches[-1][1]) == pytest.approx((41, 43.3), abs=0.6)


def test_a_copy_on_a_second_channel_changes_nothing(tmp_path, halves, speakers, write):
    voice = halves["male"][1]
    (mono,) = search(write(tmp_path / "mono.wav", voice), speakers)
    (stereo,) = search(write(tmp_path / "stereo.wav", np.stack([voice, voice], 1)), speakers)
    assert stereo.score == pytest.approx(mono.score, abs=1e-4)


def test_memory_does_not_follow_the_audio(tmp_path, voices, speakers, write):
    def peak_bytes(minutes):
        path = write(tmp_path / f"{minutes}.wav", np.resize(voices["male"], minutes * 60 * 8000))
        tracemalloc.start()
        search(path, speakers)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(10) * 1.3 > peak_bytes(20)


def test_odd_files_are_listed_and_stop_nothing(archive, speakers, write):
    os.mkfifo(archive / "pipe.wav")
    (archive / "dangling.wav").symlink_to("nowhere")
    write(archive / "nan.wav", np.full(8000, np.nan), subtype="FLOAT")
    write(archive / "click.wav", np.ones(10))
    (archive / "notes.txt").touch()
    (archive / "male_45.wav").rename(archive / os.fsdecode(b"caf\xe9.wav"))
    queue = search([archive, archive / "signals"], speakers, keep=1, run=Run(cache=archive.parent / "cache"))
    assert len(queue) == 23
    assert sorted(names(queue.having("unreadable"))) == ["broken", "click", "dangling", "nan"]
    queue.save(archive.parent / "queue.csv")
    assert b"caf\xe9.wav,male," in (archive.parent / "queue.csv").read_bytes()


def test_formulas_stay_text(tmp_path, voices, write, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("=1+1.wav"), voices["male"])
    search("=1+1.wav", enroll({"@SUM(A1)": "=1+1.wav"})).save("queue.csv")
    (row,) = csv.DictReader(Path("queue.csv").read_text().splitlines())
    assert (row["path"], row["speaker"]) == ("'=1+1.wav", "'@SUM(A1)")


@pytest.mark.parametrize(
    "options",
    [
        {"keep": 0},
        {"keep": 10},
        {"keep": math.nan},
        {"triage": "best"},
        {"richness": 1},
        {"recognizer": "nobody"},
        {"recognizer": "no.such:Module"},
        {"recognizer": "builtins:object"},
    ],
)
def test_bad_options_are_refused(archive, speakers, options):
    with pytest.raises(rtmeta.OptionError):
        search(archive, speakers, **options)


class Brightness:
    name = "brightness"

    def describe(self, window):
        return np.log(np.diff(window).var() / window.var())

    def enroll(self, voices):
        return {"means": [np.mean([self.describe(window) for window in voice]) for voice in voices]}

    def scorer(self, models):
        return lambda window: -np.abs(models["means"] - self.describe(window))


def test_a_plugged_in_recogniser_gives_the_scores(archive, speakers):
    with pytest.raises(rtmeta.ModelError, match="enroll them again"):
        search(archive, speakers, recognizer=Brightness())
    mine = enroll({"him": archive / "male_45.wav"}, recognizers=[Brightness()])
    best = search(archive, mine, recognizer=Brightness(), keep=0.5).entries[0]
    assert (names([best]), best.score, best.probability) == (["male_45"], 0, None)


def test_a_broken_recogniser_is_named_before_the_archive_is_measured(archive, tmp_path):
    class Broken(Brightness):
        def describe(self, window):
            raise KeyError("weights")

    with pytest.raises(rtmeta.ModelError, match="brightness failed: KeyError"):
        enroll({"him": archive / "male_45.wav"}, recognizers=[Broken()])
    mine, run = enroll({"him": archive / "male_45.wav"}, recognizers=[Brightness()]), Run(cache=tmp_path / "cache")
    with pytest.raises(rtmeta.ModelError, match="brightness failed: KeyError"):
        search(archive, mine, recognizer=Broken(), run=run)
    assert rank(archive, run=run).costs[0].reused == 0


def test_the_resemblyzer_example(archive):
    pytest.importorskip("resemblyzer")
    place = f"{EXAMPLE}:Resemblyzer"
    enrolled = enroll({label: archive / f"{label}_45.wav" for label in ("female", "male")}, recognizers=[place])
    scored = search(archive, enrolled, recognizer=place, keep=0.2).having("scored")
    assert [hit.speaker for hit in scored] == [name.split("_")[0] for name in names(scored)]


@pytest.mark.parametrize("theirs_db", [12, 45])
def test_refitting_follows_the_labels(archive, speakers, tmp_path, halves, write, noisy, theirs_db):
    # The same files under opposite labels: no one fit can pass both cases.
    labels = {}
    for seed in range(40):
        label, snr_db = ("female", "male")[seed % 2], (12, 45)[seed // 20]
        write(archive / f"more/{seed}.wav", noisy(halves[label][1], snr_db, seed))
        labels[f"more/{seed}.wav"] = label.upper() if snr_db == theirs_db else "someone else"
    table = tmp_path / "labels.csv"
    table.write_text("My labels\n\nFile;Speaker\n" + "".join(f"{path};{name}\n" for path, name in labels.items()))
    fusion = refit(archive, speakers, table)
    assert "1, in 20 of the labels (someone else)" in fusion.notes[0]
    fusion.save(tmp_path / "fusion.json")
    queue = search(archive / "more", speakers, triage=Fusion.load(tmp_path / "fusion.json"))
    assert right_answers(queue, labels).tolist() == [True] * 4


@pytest.mark.parametrize(
    ("labels", "cause"), [({"gone.wav": "male"}, "no files"), ({"male_45.wav": "male"}, "needs 5 files")]
)
def test_labels_that_cannot_serve_are_refused(archive, speakers, labels, cause):
    with pytest.raises(rtmeta.Error, match=cause):
        refit(archive, speakers, labels)


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1}'])
def test_a_bad_fusion_file_is_refused(tmp_path, text):
    (tmp_path / "fusion.json").write_text(text)
    with pytest.raises(rtmeta.ModelError, match="rtmeta refit"):
        Fusion.load(tmp_path / "fusion.json")


def test_effectiveness_is_the_gain_over_random_triage():
    untriaged = np.arange(20000) % 2 == 0
    triaged = np.arange(2000) % 4 != 0
    assert precision_at(triaged) == 0.75
    assert effectiveness(triaged, untriaged) == pytest.approx(0.5, abs=0.05)
    assert precision_at(untriaged, richness=0.1) == pytest.approx(0.1)


def test_ranking_keeps_the_most_usable_speech_and_touches_nothing(archive):
    before = {path: path.read_bytes() for path in archive.rglob("*.wav")}
    assert sorted(names(rank(archive).having("kept"))) == ["female_45", "male_45"]
    assert not any("-" in name or "male" not in name for name in names(rank(archive, keep=1).having("kept")))
    assert {path: path.read_bytes() for path in archive.rglob("*") if path.is_file()} == before


def test_with_a_filter_and_no_budget_all_that_pass_are_kept(archive):
    for filters in ({"labels": ["male", "female"]}, {"box": Box(snr_db=5, quality=-math.inf)}):
        ranking = rank(archive, **filters)
        assert len(ranking.having("kept")) > 2 and ranking.entries == rank(archive, keep=1, **filters).entries


def test_every_readable_file_has_a_label_at_the_confidence_asked_for(archive, tmp_path):
    def labels(**options):
        return {Path(c.path).stem: c.label for c in rank(archive, run=Run(cache=tmp_path / "cache"), **options)}

    usual = labels()
    assert [usual[name] for name in ("female_45", "male_45", "silence")] == ["female", "male", "unknown"]
    assert [name for name in usual if not usual[name]] == ["broken"]
    weakest = min((c for c in rank(archive) if c.label in ("female", "male")), key=lambda c: c.confidence)
    assert labels(min_confidence=(1 + weakest.confidence) / 2)[Path(weakest.path).stem] == "unknown"


@pytest.mark.parametrize(("rate", "band_hz"), [(8000, 4000), (16000, 8000), (48000, 4000), (44100, 8000)])
@pytest.mark.parametrize("level", [1, 0.1])
def test_bandwidth_sees_through_upsampling(tmp_path, write, noisy, rate, band_hz, level):
    voice, _ = soundfile.read(EXAMPLE.with_name("clips") / "female.wav")
    voice = soxr.resample(soxr.resample(level * noisy(voice, 30), 16000, 2 * band_hz), 2 * band_hz, rate)
    (choice,) = rank(write(tmp_path / "call.wav", np.stack([0 * voice, voice], 1), rate))
    assert choice.channel == 1 and choice.bandwidth_hz == pytest.approx(band_hz, abs=300)


def test_ranking_filters_on_the_engines_labels(archive):
    ranking = rank(archive, labels="Male", keep=0.1)
    assert names(ranking.having("kept")) == ["male_45", "male_20"]
    assert [(c.label, c.reason) for c in ranking if c.path.endswith("female_45.wav")] == [("female", "another label")]
    with pytest.raises(rtmeta.OptionError, match="only female, male, unknown"):
        rank(archive, labels="robot")


@pytest.fixture(scope="module")
def readers(shared_data):
    """Each one's recordings, by chapter."""
    with (shared_data / "speech/manifest.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if (row["corpus"], row["split"]) == ("librispeech", "dev")]
    people = {}
    for row in rows:
        chapters = people.setdefault(row["speaker"], {})
        chapters.setdefault(row["path"].split("-")[1], []).append(str(shared_data / "speech" / row["path"]))
    return {name: list(chapters.values()) for name, chapters in people.items()}


@pytest.mark.parametrize(
    "options", [{"keep": 0.25}, {"recognizer": "gmm-ubm", "triage": "box"}], ids=["default", "box"]
)
def test_five_real_readers_are_found_in_other_chapters(readers, options, tmp_path):
    labels = {path: name for name, chapters in readers.items() for path in chapters[1][:3]}
    tops, run = [], Run(cache=tmp_path / "cache")
    for first in range(0, 20, 5):
        enrolled = enroll({name: readers[name][0][:3] for name in list(readers)[first : first + 5]})
        tops += right_answers(search(list(labels), enrolled, run=run, **options), labels)[:7].tolist()
    assert np.mean(tops) > (0.5 if "recognizer" in options else 0.8)
