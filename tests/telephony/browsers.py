"""Chromium and Firefox, kept to loopback, and the demo page as a visitor works it."""

import base64
import io
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import soundfile

from tools.telephony.harness import LOOPBACK, wait_until

webdriver = pytest.importorskip("selenium.webdriver")

CHROMIUM_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync
disable-component-update no-proxy-server"""
FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "media.navigator.permission.disabled": True,
}
DROP = """const files = new DataTransfer();
files.items.add(new File([Uint8Array.from(atob(arguments[0]), (c) => c.charCodeAt())], arguments[1]));
document.body.dispatchEvent(new DragEvent("drop", {dataTransfer: files, bubbles: true}));"""
CHART_PIXELS = """const chart = document.querySelector("canvas");
const pixels = chart.getContext("2d").getImageData(0, 0, chart.width, chart.height).data;
return pixels.filter((red, at) => at % 4 == 0 && pixels[at + 3] == 255
  && arguments[0].every((value, band) => Math.abs(pixels[at + band] - value) < 4)).length;"""


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"run .ci/install-peers for {names[0]}")


def chromium(sound):
    options = webdriver.ChromeOptions()
    options.binary_location, options.accept_insecure_certs = _program("chromium"), True
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*CHROMIUM_FLAGS.split(), *as_root):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver"), env=sound))


def firefox(sound):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.accept_insecure_certs = _program("firefox-esr", "firefox"), True
    options.add_argument("-headless")
    for name, value in FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver"), env=sound))


def wav(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, "PCM_16", format="WAV")
    return file.getvalue()


class Page:
    def __init__(self, browser, sound, url):
        self.browser, self.sound, self.run = browser, sound, browser.execute_script
        browser.get(url)
        if browser.name == "chrome":
            self.emulate(960, 800)
            browser.set_permissions("microphone", "granted")

    def emulate(self, width, height, theme="light"):
        """Chromium only."""
        screen = {"width": width, "height": height, "deviceScaleFactor": 1.5, "mobile": width < 500}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.innerText)"
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def click(self, name):
        self.browser.find_element("id", name).click()

    def type(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def choose(self, path):
        self.browser.find_element("id", "file").send_keys(str(path))

    def drop(self, name, data):
        self.run(DROP, base64.b64encode(data).decode(), name)

    def listen_to(self, samples):
        self.click("listen")
        self.wait_for("#panels .verdict", "Listening")
        self.play(samples)

    def play(self, samples):
        """Into the virtual microphone."""
        subprocess.run(["paplay", "-d", "mic", "--latency-msec=500"], input=wav(samples), env=self.sound, check=True)

    def wait_for(self, selector, text):
        wait_until(lambda: text in self.text(selector) or self.text("#problem"), 60)
        assert text in self.text(selector), self.text("#problem")

    def outcome(self):
        """The first channel's verdict, or the problem in full."""
        wait_until(lambda: self.text("#problem") or self.text("#panels .verdict").startswith(("Sounds", "Cannot")), 60)
        return self.text("#problem") or self.texts("#panels .verdict")[0]

    def problem(self):
        return wait_until(lambda: self.text("#problem"), 60)

    def pixels(self, colour):
        return self.run(CHART_PIXELS, list(bytes.fromhex(colour)))

    def save_picture(self, name):
        if folder := os.environ.get("RTMETA_SCREENSHOTS"):
            self.browser.find_element("tag name", "main").screenshot(
                str(Path(folder, f"{self.browser.name}-{name}.png"))
            )
