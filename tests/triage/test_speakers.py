import os
import stat

import numpy as np
import pytest
from scipy import special, stats

import rtmeta
from rtmeta.speakers.back_end import bundled_back_end
from rtmeta.speakers.mixtures import Adapted, Mixture, speech_frames
from rtmeta.speakers.recognizers import FAST_GMM, GMM_UBM
from rtmeta.triage import Speakers, enroll, search
from tests.scenes import at_level


def test_the_file_is_private_and_gives_the_same_queue(speakers, archive, tmp_path):
    path = tmp_path / "speakers.npz"
    path.touch(0o644)
    speakers.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert search(archive, path).entries == search(archive, speakers).entries


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"made_with": "other"}, "enroll again"),
        ({"names": np.array([Trap()])}, "damaged"),
        ({"names": np.array(["one", "two", "three"])}, "damaged"),
        ({"embedding/shifts": np.zeros((2, 3, 4), np.float32)}, "embedding failed"),
    ],
)
def test_a_changed_file_is_refused(speakers, archive, tmp_path, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    speakers.save("good.npz")
    with np.load("good.npz") as good:
        np.savez("bad.npz", **{**good, **change})
    with pytest.raises(rtmeta.ModelError, match=cause):
        search(archive, "bad.npz")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(speakers, tmp_path, kept):
    speakers.save(path := tmp_path / "speakers.npz")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(rtmeta.ModelError, match="damaged"):
        Speakers.load(path)


def test_enrolment_names_what_is_wrong(tmp_path, voices, write):
    def refused(cause):
        with pytest.raises(rtmeta.Error, match=cause):
            enroll(tmp_path)

    refused("no speakers")
    (tmp_path / "ann").mkdir()
    refused("speaker ann: no audio files")
    write(tmp_path / "ann/quiet.wav", np.zeros(32000))
    refused("speaker ann: under a second")
    (tmp_path / "ann/broken.wav").touch()
    refused("broken.wav: the file is empty")
    write(tmp_path / "loose.wav", voices["male"])
    refused("loose.wav is in no speaker's folder")


def test_two_parties_are_never_enrolled_as_one(tmp_path, voices, write):
    female, male = voices["female"][:32000], voices["male"][:32000]
    call, alone = write(tmp_path / "call.wav", np.stack([female, male], 1)), write(tmp_path / "alone.wav", male)
    twice = write(tmp_path / "twice.wav", np.stack([male, male], 1))
    with pytest.raises(rtmeta.Error, match="--channel"):
        enroll({"one": [call]})
    digests = [
        enroll({"one": [path]}, channel=c).digest("embedding") for path, c in ((call, 1), (alone, 1), (twice, None))
    ]
    assert len(set(digests)) == 1


def test_mixtures_find_clusters_and_score_as_the_textbook_does():
    random = np.random.default_rng(0)
    centres = np.array([[-9, -3], [-3, 3], [3, -3], [9, 3]])
    frames = (centres[random.integers(4, size=4000)] + random.normal(size=(4000, 2))).astype(np.float32)
    mixture = Mixture.fit(frames, 4)
    np.testing.assert_allclose(mixture.means[np.argsort(mixture.means[:, 0])], centres, atol=0.2)
    speaker = frames[:400] + np.float32(0.5)
    shifts = mixture.adapt(speaker)
    np.testing.assert_allclose(shifts, 0.5 * 100 / (100 + 16), atol=0.25)

    def likelihood(means):
        each = stats.norm.logpdf(speaker[:, None], means, mixture.variances**0.5).sum(axis=2)
        return special.logsumexp(each, b=mixture.table[:, 0], axis=1).mean()

    expected = likelihood(mixture.means + shifts * mixture.variances**0.5) - likelihood(mixture.means)
    adapted = Adapted(mixture, shifts[None])
    assert adapted.log_likelihood_ratios(speaker)[0] == pytest.approx(expected, abs=1e-3)
    assert adapted.linear_ratios(*mixture.statistics(speaker))[0] == pytest.approx(expected, abs=0.02)


def test_a_file_with_the_speakers_own_backgrounds_is_mended_and_can_be_added_to(speakers, halves, archive, tmp_path):
    models = dict(speakers.models)
    for recognizer in (GMM_UBM, FAST_GMM):
        frames = [speech_frames(first, recognizer.frame_step) for first, _ in halves.values()]
        own = Mixture.fit(np.concatenate(frames), recognizer.components)
        models[recognizer.name] = {"background": own.table, "shifts": np.array([*map(own.adapt, frames)])}
    Speakers(speakers.names, models).save(tmp_path / "old.npz")
    loaded = Speakers.load(tmp_path / "old.npz")
    assert loaded.digest("gmm-ubm") == speakers.digest("gmm-ubm")
    window, added = halves["male"][1], enroll({"new": archive / "male_45.wav"}, add_to=loaded)
    before, after = (FAST_GMM.scorer(each["fast-gmm"])(window) for each in (models, added.models))
    assert after[:2] == pytest.approx(before, abs=1e-5) and after.argmax() == 2


def test_the_back_end_was_fitted_to_the_default_model():
    assert bundled_back_end().suits_default_model, "run python -m tools.triage.fit"


def test_speakers_of_another_default_model_are_found_without_its_embedding(speakers, archive, tmp_path):
    speakers.save(tmp_path / "today.npz")
    with np.load(tmp_path / "today.npz") as today:
        np.savez(tmp_path / "old.npz", **{**today, "heads_made_with": "other", "embedding/heads": np.ones((2, 7))})
    old = Speakers.load(tmp_path / "old.npz")
    mixed = enroll({"male": archive / "male_20.wav"}, add_to=old)
    hits = [search(archive / "female_45.wav", each, richness=0.5).entries[0] for each in (old, mixed, speakers)]
    assert all(hit.speaker == "female" and hit.probability > 0.8 for hit in hits)
    assert hits[0].score == pytest.approx(hits[1].score, abs=0.05)


@pytest.mark.parametrize("repeats", [1, 4])
def test_a_voice_far_under_the_speakers_own_is_not_enrolled(tmp_path, voices, write, repeats):
    own, behind = at_level(voices["male"], -18), np.tile(at_level(voices["female"], -42), repeats)
    room = write(tmp_path / "room.wav", np.concatenate([behind, np.zeros(4000), own]))
    clips = [write(tmp_path / f"{label}.wav", samples) for label, samples in voices.items()]
    him, her = search(clips, enroll({"him": room}), triage="none")
    assert him.path.endswith("/male.wav") and him.probability > 0.9 and her.probability < 0.01
