import base64
import io
import re
import warnings

import numpy as np
import pytest
import soundfile

from rtmeta.reports.page import clock
from rtmeta.training.evaluation.ordering import in_order
from rtmeta.triage import enroll, rank, search, write_report

Figure = pytest.importorskip("matplotlib.figure").Figure


def played(listing, path):
    write_report(listing, path)
    page = path.read_text()
    cells = dict(re.findall(r'data-label="(.*?)">(.*?)</td>', page))
    return soundfile.read(io.BytesIO(base64.b64decode(re.search('wav;base64,(.*?)"', page)[1])))[0], cells


def test_a_row_measures_the_channel_that_it_plays(tmp_path, voices):
    """She speaks first, briefly and in noise. He has most of the speech."""
    her, him = np.zeros((2, 8000 * 24))
    her[:32000], him[32000:] = voices["female"][:32000], np.resize(voices["male"], 8000 * 20)
    her += np.random.default_rng(0).normal(0, voices["female"].std() / 8, len(her))
    soundfile.write(call := tmp_path / "call.wav", np.stack([her, him], 1), 8000)
    soundfile.write(alone := tmp_path / "her.wav", her, 8000)

    sound, cells = played(rank(call), tmp_path / "page.html")
    assert np.corrcoef(sound, him[32000:64000])[0, 1] > 0.99 and (cells["Channel"], cells["Time"]) == ("1", "0:04")
    sound, cells = played(queue := search(call, enroll({"her": alone})), tmp_path / "page.html")
    start = round(queue.entries[0].time_s * 8000)
    assert start < 8000 and np.corrcoef(sound, her[start:][:32000])[0, 1] > 0.99 and cells["Channel"] == "0"
    assert cells["SNR, dB"] == f"{rank(alone).entries[0].measures.snr_db:.0f}"


def test_times_read_as_on_a_player():
    assert [clock(time_s) for time_s in (0, 59.6, 3592, 3600, 36_061)] == [
        "0:00",
        "1:00",
        "59:52",
        "1:00:00",
        "10:01:01",
    ]


@pytest.mark.parametrize(
    "names",
    [
        ["under 8", "8 to under 40", "40 and over", "(blank)"],
        ["child", "teen", "adult"],
        ["teens", "twenties", "fourties"],
        ["<18", "18-25", "65+", "100"],
    ],
)
def test_ages_rise_whatever_the_groups_sizes(names):
    assert in_order({name: size for size, name in enumerate(names)}) == names


def test_other_groups_go_from_the_largest_down():
    assert in_order({"north": 1, "7": 2, "south": 3}) == ["south", "7", "north"]


@pytest.mark.parametrize("name", ["_own$\\oops$", "models/" * 30, "模型"])
def test_a_legend_spells_a_name_and_leaves_the_plot_its_room(name):
    from matplotlib.font_manager import findSystemFonts

    from rtmeta.reports.canvas import finish_axes

    if not name.isascii() and not any(re.search("CJK|wqy", path) for path in findSystemFonts()):
        pytest.skip("needs a Chinese font")
    axes = Figure(figsize=(4, 3), layout="constrained").add_subplot()
    axes.plot([0, 1], label=name)
    finish_axes(axes, "Title", "x", "y")
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of a missing letter, and of a collapsed layout.
        axes.figure.savefig(io.BytesIO())
    assert axes.get_legend().get_texts()[0].get_text().replace("\n", "") == name and axes.get_position().width > 0.7
