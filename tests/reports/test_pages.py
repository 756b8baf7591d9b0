"""Each report in Chromium, on a phone, a desktop and paper. RTMETA_SCREENSHOTS names a folder to save pictures in."""

import base64
import os
import re
import shutil
import subprocess
from datetime import date
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rtmeta.bundled import model_path
from rtmeta.training.evaluation import evaluate
from rtmeta.triage import enroll, rank, search, write_report
from tests.training.support import write_corpus, write_table

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.skipif(
    not (shutil.which("chromedriver") and shutil.which("pdftotext")), reason="needs chromedriver and pdftotext"
)

PAGES = ("search", "triage", "evaluation")
PHONE, DESKTOP = 360, 1057  # The narrowest screen that gets whole tables
LONG = "recordings_of_the_northern_call_centre_for_the_second_quarter_" * 2
HER, HIM, CHINESE = "שרה כהן", "Jean\xa0Luc <b>", "模型"
HEBREW_FILE = "שיחות/ראשונה.wav"
FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update
disable-sync no-proxy-server mute-audio autoplay-policy=no-user-gesture-required"""
CELLS = """return [...document.querySelectorAll("td")].map((cell) => {
  const box = cell.getBoundingClientRect(), heading = cell.closest("table").rows[0].cells[cell.cellIndex];
  const label = heading.offsetWidth ? heading.textContent : getComputedStyle(cell, "::before").content;
  return {text: cell.textContent, name: heading.textContent, label, left: box.left, right: box.right,
    overflows: cell.scrollWidth > cell.clientWidth + 1};
});"""
LEFT_EDGES = """const edges = {};
const walker = document.createTreeWalker(document.querySelector("tbody"), NodeFilter.SHOW_TEXT);
while (walker.nextNode()) for (const word of arguments[0]) {
  const at = walker.currentNode.data.indexOf(word), range = document.createRange();
  if (at < 0 || !walker.currentNode.parentElement.closest("td").textContent.includes(arguments[0][0])) continue;
  range.setStart(walker.currentNode, at), range.setEnd(walker.currentNode, at + word.length);
  edges[word] = range.getBoundingClientRect().left;
}
return arguments[0].map((word) => edges[word]);"""


@pytest.fixture(scope="module")
def pages(tmp_path_factory, voices):
    from rtmeta.training.page import to_html

    folder, (female, male) = tmp_path_factory.mktemp("pages"), voices.values()
    (folder / "calls" / LONG).mkdir(parents=True)
    (folder / "calls" / HEBREW_FILE).parent.mkdir()
    sounds = {
        HEBREW_FILE: np.tile(female, 2),
        "silence.wav": np.zeros(9000),
        "late.flac": np.r_[np.zeros(8000 * 72), male],
    }
    sounds |= {f"{LONG}/{number}.wav": (female, male)[number % 8 == 0][:16000] for number in range(36)}
    for name, samples in sounds.items():
        soundfile.write(folder / "calls" / name, samples, 8000)
    (folder / "calls/broken.wav").write_text("not audio")
    rows = write_corpus(folder, voices)
    write_table(folder / "calls.csv", [row | {"site": f"{HER} {CHINESE} {LONG}"} for row in rows])
    models = {"gender": "gender", f"{LONG}/{CHINESE}.onnx": model_path("lin2003")}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        speakers = enroll({HER: Path("calls", HEBREW_FILE), HIM: "calls/late.flac"})
        write_report(search("calls", speakers, keep=0.9), "search.html")
        write_report(rank("calls", labels="female", keep=0.7), "triage.html")
        evaluation = evaluate("calls.csv", models, by=["age:25,35", "site"], where={"age": ["20", "30", "40", "50"]})
    (folder / "evaluation.html").write_text(to_html(evaluation), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in (*FLAGS.split(), *["no-sandbox"] * (os.geteuid() == 0), "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def visit(browser, pages):
    def visit(name, width=DESKTOP):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width == PHONE}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((pages / f"{name}.html").as_uri())
        return browser.execute_script("return document.body.innerText")

    yield visit
    assert not browser.get_log("browser")


def keep(name, take):
    if folder := os.environ.get("RTMETA_SCREENSHOTS"):
        Path(folder, name).write_bytes(take())


def devtools(browser, command, **options):
    return base64.b64decode(browser.execute_cdp_cmd(command, options)["data"])


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
@pytest.mark.parametrize("name", PAGES)
def test_every_column_is_on_the_screen_and_the_plots_can_be_read(browser, visit, name, width):
    visit(name, width)
    keep(f"{name}-{width}.png", lambda: devtools(browser, "Page.captureScreenshot", captureBeyondViewport=True))
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    cells = browser.execute_script(CELLS)
    assert len(cells) > 200
    for cell in cells:
        assert 0 <= cell["left"] < cell["right"] <= width and not cell["overflows"] and cell["name"] in cell["label"]
    widths = browser.execute_script("return [...document.images].map((image) => image.naturalWidth && image.width)")
    font_px = [10 / 72 * shown / 3.5 for shown in widths]  # Text of 10 points, on a plot of 3.5 inches.
    assert len(widths) >= 3 and min(font_px) >= 10


@pytest.mark.parametrize("name", PAGES)
def test_every_column_is_on_a4_paper(browser, visit, name):
    visit(name)
    cells = [cell for cell in browser.execute_script(CELLS) if cell["name"] != "Listen"]
    pdf = devtools(browser, "Page.printToPDF", paperWidth=8.27, paperHeight=11.69)
    keep(f"{name}.pdf", lambda: pdf)
    printed = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=pdf).decode()
    letters = re.sub(r"\s", "", printed)
    for words in {cell[part] for cell in cells for part in ("name", "text") if cell[part].isascii()}:
        assert re.sub(r"\s", "", words) in letters


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("search", [f"{HER}, {HIM}", "25 of 36", "0.9 of the files", "embedding", "not hits", "1:12", "broken.wav"]),
        ("triage", ["25 of 28", "silence.wav", "late.flac", "broken.wav", "larger --keep", "that --label asked for"]),
        ("evaluation", ["age=20,30,40,50", "16 of 24", f"{LONG}/{CHINESE}.onnx"]),
    ],
)
def test_a_page_says_what_was_run_and_what_became_of_it(visit, name, phrases):
    shown = visit(name)
    assert [phrase for phrase in (*phrases, f"{date.today():%Y-}") if phrase not in shown] == []


def test_age_bands_go_in_order(visit):
    assert re.search("under 25.*25 to under 35.*35 and over", visit("evaluation").split("By age")[1], re.DOTALL)


def test_a_hebrew_path_keeps_its_order(browser, visit):
    visit("triage", 1600)
    edges = browser.execute_script(LEFT_EDGES, re.split(r"[/.]", HEBREW_FILE))
    assert len(edges) == 3 and edges == sorted(edges)


def test_one_player_stops_another(browser, visit):
    visit("search")
    script = """const [first, second] = document.querySelectorAll("audio");
    first.loop = second.loop = true;
    return first.play().then(() => second.play()).then(() => [first.paused, second.paused]);"""
    assert browser.execute_script(script) == [True, False]
