import doctest
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmeta
from rtmeta import strategies as lin
from rtmeta.core.frontend import mfcc
from rtmeta.core.sampling import MARK
from rtmeta.tasks.votes import Trace

ROOT = Path(__file__).parents[2]
TEXT = "Good morning, I would like to move my appointment to another day."


@pytest.fixture(scope="module")
def utterances(voices):
    return {label: lin.Utterance(voice, 8000) for label, voice in voices.items()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"combine": lin.MajorityVote()},
        {"combine": lin.IndicatorWeights(lin.live_power_diff, (1, 1, 0.5, 0))},
        {"sample": lin.EvenSampling(1 / 3)},
        {"sample": lin.SmartSampling(1 / 3), "combine": lin.ModelWeights()},
        {"sample": lin.ThresholdSampling(2, lin.running_power_diff)},
    ],
)
def test_every_strategy_tells_the_clips_apart_and_declines_silence(utterances, options):
    classifier = lin.Classifier("gender", **options)
    assert [classifier.classify(each).label for each in utterances.values()] == list(utterances)
    for size in (0, 100, 8000):
        verdict = classifier.classify(lin.Utterance(np.zeros(size, np.int16), 8000))
        assert verdict == lin.Verdict("unknown", {"female": 0.5, "male": 0.5}, 0)


@pytest.mark.parametrize("model", ["lin2003", "gender"])
def test_a_models_own_strategy_is_the_engines(voices, utterances, model):
    engine = rtmeta.Engine(model)
    trace = engine.trace(voices["male"], sample_rate=8000)
    outputs = lin.Classifier(model, sample=lin.LiveSampling(engine.sampling)).outputs(utterances["male"])
    assert lin.ModelWeights()(outputs) == pytest.approx(trace.weights @ trace.probabilities, rel=0.01)


def test_the_combiners_sums(utterances):
    engine, marks = rtmeta.Engine("lin2003"), np.zeros(3, MARK)
    marks["frame"], marks["kept_count"], marks["is_kept"] = (0, 1, 5), (1, 2, 3), True
    logits = np.log(np.float32([[0.6, 0.4, 1], [0.6, 0.4, 1], [1e-20, 1, 1]]))
    outputs = lin.FrameOutputs(utterances["male"], Trace(rtmeta.Frames(engine.model.spec, engine.head, marks, logits)))
    assert lin.MajorityVote()(outputs) == pytest.approx([2, 1])
    assert lin.ConfidenceSum()(outputs) == pytest.approx([1.2, 1.8])
    by_position = lin.IndicatorWeights(lambda each: np.arange(each.frame_count), (1, 0, 0.5))
    assert by_position(outputs) == pytest.approx([0.6, 0.9])


@given(rate=st.floats(0.001, 1))
def test_any_rate_is_met(utterances, rate):
    utterance = utterances["male"]
    even, smart = lin.EvenSampling(rate)(utterance), lin.SmartSampling(rate)(utterance)
    assert len(set(even)) == len(set(smart)) == pytest.approx(rate * utterance.frame_count, abs=1)
    assert even[-1] < utterance.frame_count and np.all(np.abs(np.diff(even) - 1 / rate) <= 1)
    assert utterance.c0[smart].min() >= np.delete(utterance.c0, smart).max(initial=-np.inf)


def test_power_diff_is_the_papers(voices, utterances):
    c0 = mfcc(voices["female"])[:, 0]
    audible = c0.max() - c0 < 10
    assert lin.power_diff(utterances["female"])[audible] == pytest.approx((c0.max() - c0)[audible], abs=0.55)


def test_only_the_live_power_diff_recovers_from_a_bang(voices):
    bang = np.random.default_rng(0).uniform(-1, 1, 800)
    utterance = lin.Utterance(np.concatenate([bang, np.zeros(4000), 0.1 * voices["male"]]), 8000)
    fit = [(each(utterance)[60:] <= 2).sum() for each in (lin.power_diff, lin.running_power_diff, lin.live_power_diff)]
    assert fit[0] == fit[1] == 0 and fit[2] > 50


def test_the_search_finds_the_frames_to_trust(voices):
    def half(utterance):
        return np.arange(utterance.frame_count) >= 200

    # The labelled voice comes first, and the other one goes on for longer.
    mixes = [
        np.concatenate([voices[a][:16000], voices[b], voices[b]]) for a, b in (("female", "male"), ("male", "female"))
    ]
    mixes, plain = [lin.Utterance(mix, 8000) for mix in mixes], lin.Classifier("lin2003")
    weights = lin.IndicatorWeights.search(half, [plain.outputs(mix) for mix in mixes], ["female", "male"])
    assert [plain.classify(mix).label for mix in mixes] == ["male", "female"]
    assert [lin.Classifier(combine=weights).classify(mix).label for mix in mixes] == ["female", "male"]


def test_bad_input(utterances):
    for make in (
        lambda: lin.EvenSampling(3),
        lambda: lin.IndicatorWeights(lin.power_diff, (0, 0)),
        lambda: lin.Utterance(np.zeros((800, 2)), 8000),
        lambda: lin.Classifier().classify(lin.Utterance(np.full(800, np.nan), 8000)),
        lambda: lin.Classifier(sample=lambda _: np.array([3, 10**6])).classify(utterances["male"]),
        lambda: utterances["male"].indicate(lambda _: np.arange(3)),
    ):
        with pytest.raises(rtmeta.Error):
            make()


def test_phonemes_follow_the_text():
    pytest.importorskip("pocketsphinx")
    clip = ROOT / "examples/clips/male.wav"
    utterance = lin.Utterance.read(clip, TEXT)
    values = lin.phoneme(utterance)
    spoken = [lin.PHONEMES[value] for value, _ in groupby(values) if value]
    assert spoken[:5] + spoken[-2:] == ["G", "UH", "D", "M", "AO", "D", "EY"]
    assert utterance.c0[values == 0].mean() < utterance.c0[values == lin.PHONEMES.index("AY")].mean() - 4
    for text, cause in (
        ("", "needs the utterance's text"),
        ("good zzyzxq", "'zzyzxq' is not in"),
        (TEXT * 9, "not fit"),
    ):
        with pytest.raises(lin.AlignmentError, match=cause):
            lin.phoneme(lin.Utterance.read(clip, text))
    assert (lin.phoneme(utterance) == values).all()


def test_the_manuals_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    results = doctest.testfile("docs/lin-study.md", module_relative=False, encoding="utf-8")
    assert results.attempted and not results.failed


@pytest.mark.parametrize("frames", [[-1, 5], [5, 10**6], [5, 10**6, 6], [5, 5], [0.5], 5, [[1, 2], [3, 4]]], ids=str)
def test_a_sampler_s_frames_are_checked(utterances, frames):
    with pytest.raises(rtmeta.OptionError, match="rising frame numbers"):
        lin.Classifier(sample=lambda _: frames).classify(utterances["male"])


def test_no_frames_give_unknown(utterances):
    assert lin.Classifier(sample=lambda _: []).classify(utterances["male"]).label == "unknown"


def test_an_utterance_of_swapped_bytes_is_refused(voices):
    with pytest.raises(rtmeta.AudioError, match="swapped"):
        lin.Utterance((voices["male"] * 8192).astype(np.int16).byteswap(), 8000)
