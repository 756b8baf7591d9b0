"""The demo page in Chromium and Firefox, with a virtual microphone, directly and behind nginx with TLS.

RTMETA_SCREENSHOTS names a folder to save pictures in.
"""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from tests.telephony import browsers
from tests.telephony.browsers import Page, wav, webdriver
from tests.telephony.support import TOKEN, clip, code_blocks, dial, free_port, new_id, pressed
from tools.events.sounds import silence, sine
from tools.telephony import harness
from tools.telephony.harness import LOOPBACK, wait_until

ENTER, TAB = webdriver.Keys.ENTER, webdriver.Keys.TAB
MALE_COLOUR = {"light": "b4530a", "dark": "f5a25d"}
NGINX = """daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{
    {temporary_paths}
    server {{
        listen {address} ssl; ssl_certificate {folder}/certificate; ssl_certificate_key {folder}/key;
        {location}
    }}
}}"""


@pytest.fixture(scope="module")
def chromium(sound_server):
    """It takes no monitor of a sink for a microphone, so it gets a source made from that."""
    for command in ("load-module module-remap-source master=mic.monitor source_name=voice", "set-default-source voice"):
        subprocess.run(["pactl", *command.split()], env=sound_server, check=True, capture_output=True)
    with browsers.chromium(sound_server) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(sound_server):
    with browsers.firefox(sound_server) as browser:
        yield browser


@pytest.fixture
def visit(request, sound_server):
    browser = request.getfixturevalue(getattr(request, "param", "chromium"))
    yield lambda url: Page(browser, sound_server, url)
    browser.get("about:blank")


in_both = pytest.mark.parametrize("visit", ["chromium", "firefox"], indirect=True)


@pytest.fixture
def nginx(tmp_path):
    """Gives a way to start it as the docs say, with `changes` to their text, and get its address."""
    if not (shutil.which("nginx") and shutil.which("openssl")):
        pytest.skip("run .ci/install-peers for nginx")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate"
    subprocess.run([*certify.split(), f"-subj=/CN={LOOPBACK}"], cwd=tmp_path, check=True, capture_output=True)

    @contextmanager
    def start(port, changes={}):  # noqa: B006
        (location,) = code_blocks("server.md", "nginx")
        for documented, changed in {"8080": str(port), **changes}.items():
            assert documented in location
            location = location.replace(documented, changed)
        address, kinds = f"{LOOPBACK}:{free_port()}", ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{kind}_temp_path {tmp_path};" for kind in kinds)
        text = NGINX.format(folder=tmp_path, temporary_paths=paths, address=address, location=location)
        (tmp_path / "nginx.conf").write_text(text)
        with subprocess.Popen(["nginx", "-e", "stderr", "-c", tmp_path / "nginx.conf"]) as process:
            try:
                wait_until((tmp_path / "pid").exists)
                yield f"https://{address}/"
            finally:
                process.terminate()

    return start


def enter_token(page, token=TOKEN):
    assert "token" in page.problem()
    page.type(token, ENTER)


def side_by_side(*channels):
    length = max(map(len, channels))
    return np.stack([np.pad(channel, (0, length - len(channel))) for channel in channels], axis=1)


@in_both
def test_it_keeps_listening_through_voices_keys_and_a_beep(visit, server, voices):
    page = visit(server.url)
    assert page.pixels(MALE_COLOUR["light"]) < 200  # The legend, at most.
    woman, man, pause = voices["female"][:22_000], voices["male"][12_000:], silence(0.5)
    sound = np.concatenate([woman, pause, pressed("42"), pause, man, sine(1000, 0.4), pause])
    page.listen_to(sound + np.random.default_rng(0).normal(0, 1e-3, len(sound)))
    page.wait_for(".events", "beep")
    page.save_picture("listening")
    assert page.outcome() == "Sounds male"
    assert re.search("beep.*sounds male.*key 2.*key 4.*speech end.*sounds female.*speech start", page.text(".events"))
    assert "s after speech began" in page.text("#panels .detail")
    assert int(re.fullmatch(r"pitch (\d+) Hz", page.text("dl"))[1]) < 165  # Nothing is left of the first voice.
    assert page.pixels(MALE_COLOUR["light"]) > 400
    assert page.text("#listen") == "Stop"
    page.click("listen")
    assert (page.text("#listen"), page.outcome()) == ("Listen", "Sounds male")


def test_it_can_stop_at_the_answer_and_a_click_is_no_part_of_the_wait(visit, server, voices):
    page = visit(server.url)
    page.browser.get_log("browser")
    page.click("keep")
    page.listen_to(np.concatenate([voices["male"][4000:4400], silence(3), voices["male"]]))
    assert page.outcome() == "Sounds male"
    assert float(re.search(r"([\d.]+) s after speech began", page.text("#panels .detail"))[1]) < 2.5
    page.wait_for("#listen", "Listen")
    assert re.search(r"lin2003 .* pitch \d+ Hz level", page.text("dl"))
    assert page.browser.get_log("browser") == []


def test_a_quiet_microphone_still_works(visit, server, voices):
    page = visit(server.url)
    page.listen_to(voices["female"] * 10 ** (-55 / 20) / voices["female"].std())
    assert page.outcome() == "Sounds female"


@in_both
def test_each_channel_of_a_file_leads_with_its_whole_result(visit, server, voices):
    """The left channel starts with the voice that it has less of."""
    left = np.concatenate([voices["male"][:10_000], silence(1.5), *[voices["female"]] * 6])
    right = np.concatenate([silence(32), voices["male"], pressed("7"), silence(1)])
    data = wav(side_by_side(left, right))
    channels = server.request("/analyze", data)[1]["channels"]
    page = visit(server.url)
    page.drop("<b>call</b>.wav", data)
    page.outcome()
    assert page.text("#source") == "<b>call</b>.wav"
    assert page.text("#overview") == "Channel 0 (left): sounds female. Channel 1 (right): sounds male."
    assert page.texts("h3") == ["Channel 0 (left)", "Channel 1 (right)"]
    assert page.texts("#panels .verdict") == [f"Sounds {channel['label']}" for channel in channels]
    assert [channel["label"] for channel in channels] == ["female", "male"]
    for channel, detail, facts in zip(channels, page.texts("#panels .detail"), page.texts("dl"), strict=True):
        assert detail.startswith(f"{min(99, int(100 * channel['confidence']))}% sure, on all")
        assert "lin2003" in facts
    assert page.texts(".note")[0].startswith("The early answer, as on a live call: male")
    assert "key 7" in page.texts(".events")[1]
    page.save_picture("file")


def test_a_long_name_fits_a_phone_and_the_chart_follows_the_theme(visit, server, voices):
    page = visit(server.url)
    page.emulate(360, 800)
    page.drop("a" * 120 + ".wav", wav(side_by_side(voices["male"], voices["male"])))
    assert page.outcome() == "Sounds male"
    assert len(page.texts("#panels .card")) == 1
    assert page.run("return document.documentElement.scrollWidth") == 360
    wait_until(lambda: page.pixels(MALE_COLOUR["light"]) > 400)
    page.emulate(360, 800, "dark")
    wait_until(lambda: page.pixels(MALE_COLOUR["dark"]) > 400)
    assert page.pixels(MALE_COLOUR["light"]) == 0
    page.save_picture("phone")


@in_both
def test_what_is_not_a_recording_is_named_as_such(visit, server):
    page = visit(server.url)
    page.choose(__file__)
    assert re.match("The file cannot be analysed Not audio", page.problem())
    assert page.texts("#panels .card") == []


def test_a_dropped_folder(visit, server, tmp_path):
    page = visit(server.url)
    for step in ("dragEnter", "dragOver", "drop"):
        data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
        page.browser.execute_cdp_cmd("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 200, "data": data})
    assert page.problem().startswith("That is a folder")


def test_a_wrong_token_is_called_wrong_and_the_right_one_resumes_the_file(visit, public_server):
    page = visit(public_server.url)
    page.choose(clip("female"))
    assert page.problem().startswith("This server needs its token")
    page.type("wrong", ENTER)
    wait_until(lambda: page.text("#problem").startswith("That token is wrong"))
    page.type(TOKEN, ENTER)
    assert (page.outcome(), page.text("#source"), page.text("#listen")) == ("Sounds female", "female.wav", "Listen")


def test_a_revoked_microphone(visit, server):
    page = visit(server.url)
    page.listen_to(silence(0.1))
    page.browser.set_permissions("microphone", "denied")
    assert page.problem().startswith("The microphone was lost")
    assert (page.text("#listen"), page.text("#panels")) == ("Listen", "")
    page.click("listen")
    assert page.problem().startswith("The microphone is not available Allow")


def test_a_server_that_is_full_frozen_stopping_draining_or_gone(visit, start_server):
    server = start_server("--max-calls=1", "--shutdown-s=60", "--idle-s=60", "--audiosocket-port=0")
    page = visit(server.url)
    with dial(server, "audiosocket", *harness.audiosocket_call(new_id(), [])):
        page.click("listen")
        assert "limit of 1 calls" in page.problem()
    wait_until(lambda: "rtmeta_calls_active 0" in server.request("/metrics")[1])

    page.listen_to(silence(0.1))
    os.kill(server.process.pid, signal.SIGSTOP)
    assert page.problem().startswith("The server does not answer")
    os.kill(server.process.pid, signal.SIGCONT)
    wait_until(lambda: "rtmeta_calls_active 0" in server.request("/metrics")[1])

    page.listen_to(silence(0.1))
    first_tab = page.browser.current_window_handle
    page.browser.switch_to.new_window()
    visit(server.url)
    server.process.terminate()
    wait_until(lambda: server.events("draining"))
    page.click("listen")
    assert "shutting down" in page.problem()
    page.browser.close()
    page.browser.switch_to.window(first_tab)
    server.process.terminate()
    assert "shutting down" in page.problem()

    server.process.wait()
    page.choose(clip("male"))
    assert page.problem().startswith("The server cannot be reached")


@in_both
def test_behind_nginx_with_tls_by_keyboard(visit, nginx, public_server, voices):
    with nginx(public_server.ports["port"]) as url:
        page = visit(url)
        page.type(TAB, ENTER)
        enter_token(page)
        page.wait_for("#panels .verdict", "Listening")
        page.play(voices["male"])
        assert page.outcome() == "Sounds male"
        page.choose(clip("female"))
        page.wait_for("#panels .verdict", "Sounds female")
        assert page.text("#listen") == "Listen"


@in_both
def test_a_proxy_s_own_refusals_get_their_true_cause(visit, nginx, public_server):
    changes = {"64m": "10k", "proxy_set_header Upgrade $http_upgrade;": ""}
    with nginx(public_server.ports["port"], changes) as url:
        page = visit(url)
        page.choose(clip("female"))
        enter_token(page)
        page.wait_for("#problem", "The file is too large")
        page.click("listen")
        assert "does not pass WebSockets on" in page.problem()


def test_a_proxy_whose_server_has_stopped(visit, nginx, start_server):
    server = start_server(f"--token={TOKEN}")
    with nginx(server.ports["port"]) as url:
        page = visit(url)
        page.click("listen")
        enter_token(page)
        page.wait_for("#panels .verdict", "Listening")
        server.process.kill()
        assert re.match("The server cannot be reached.*502", page.problem())
