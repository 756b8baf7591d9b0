"""The paper's six figures, with a line for each set."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rtmeta.reports.canvas import finish_axes
from rtmeta.strategies import PHONEMES, EvenSampling, SmartSampling, power_diff
from rtmeta.strategies.phonemes import VOWELS
from rtmeta.training.plots import draw_rates
from tools.lin_study.study import RATIOS, Study, sampled

_FRAME_COUNTS = (1, *range(5, 100, 5), *range(100, 301, 20))
_MAX_POWER_DIFF = 12


def _name_phonemes(axes: Axes) -> None:
    axes.set_xticks(range(len(PHONEMES)), PHONEMES, rotation=90, fontsize="x-small")
    axes.axvspan(0.5, len(VOWELS) + 0.5, color="grey", alpha=0.08, linewidth=0)


def _weights(axes: Axes, study: Study, indicator: str, count: int) -> None:
    """The mean of the folds, in the band of their range."""
    weights = [np.take(fold.weights[indicator].weights, range(count), mode="clip") for fold in study.folds]
    axes.plot(np.mean(weights, axis=0), marker="o", markersize=4, label=study.name)
    axes.fill_between(range(count), np.min(weights, axis=0), np.max(weights, axis=0), alpha=0.12, linewidth=0)
    axes.set_ylim(-0.03, 1.25)  # Room for the legend.


def draw(studies: Sequence[Study]) -> Figure:
    figure = Figure(figsize=(12, 11), layout="constrained")
    (curve, sampling), (by_phoneme, by_power), (phoneme_weights, power_weights) = figure.subplots(3, 2)
    for study in studies:
        draw_rates(curve, study.name, _FRAME_COUNTS, study.accuracy_by_frames(_FRAME_COUNTS), marker="")
        for axes, indicator in ((by_phoneme, study.material.phoneme), (by_power, power_diff)):
            rates = study.frame_accuracy(indicator)
            draw_rates(axes, study.name, list(rates), list(rates.values()))
        _weights(phoneme_weights, study, "phoneme", len(PHONEMES))
        _weights(power_weights, study, "PowerDiff", _MAX_POWER_DIFF + 1)
    for kind, sampler, marker in (("smart", SmartSampling, "o"), ("even", EvenSampling, "x")):
        for study in studies:
            errors = [study.error(sampled(sampler(1 / ratio))) for ratio in RATIOS]
            draw_rates(sampling, f"{study.name}, {kind}", RATIOS, errors, marker)
    sampling.set(xscale="log", ylim=(0, None))
    sampling.set_xticks(RATIOS, [f"1:{ratio:g}" for ratio in RATIOS])
    sampling.minorticks_off()
    by_power.set_xlim(-0.5, _MAX_POWER_DIFF + 0.5)
    _name_phonemes(by_phoneme)
    _name_phonemes(phoneme_weights)
    finish_axes(curve, "Accuracy against frames used", "First frames", "Utterances right, %")
    finish_axes(sampling, "Error against sampling rate", "Frames classified", "Utterances wrong, %")
    finish_axes(by_phoneme, "Frame accuracy by phoneme", "Phoneme (vowels shaded)", "Frames right, %")
    finish_axes(by_power, "Frame accuracy by PowerDiff", "PowerDiff", "Frames right, %")
    finish_axes(phoneme_weights, "Weights by phoneme", "Phoneme (vowels shaded)", "Weight")
    finish_axes(power_weights, "Weights by PowerDiff", "PowerDiff", "Weight")
    return figure
