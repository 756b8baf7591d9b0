"""The page's Lua script, run by Lua against a stand-in that feeds its tap only during playback, as FreeSWITCH does."""

import shutil
import subprocess
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from tests.telephony.support import code_blocks, dial, new_id, voice
from tools.telephony import harness

pytestmark = pytest.mark.skipif(not shutil.which("lua5.2"), reason="needs lua5.2")

# Each method goes to Python as a line, and takes a line back.
PRELUDE = """
local function remote(_, method)
  return function(_, ...)
    print(table.concat({method, ...}, "\\t")); io.stdout:flush()
    local reply = io.read()
    return reply ~= "" and reply or nil
  end
end
session = setmetatable({}, {__index = remote})
freeswitch, argv = {API = function() return session end}, {"prompt.wav"}
"""
PACKET = 160


class FreeSwitch(ExitStack):
    def __init__(self, server, answer, key):
        super().__init__()
        self.variables, self.tap = {"uuid": new_id()}, None
        self._server, self._answer, self._key = server, answer, key

    def run(self):
        script = PRELUDE + code_blocks("platforms/freeswitch.md", "lua")[0]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with self, subprocess.Popen(["lua5.2", "-e", script], **pipes) as lua:
            for line in lua.stdout:
                print(self._do(*line.rstrip("\n").split("\t")) or "", file=lua.stdin, flush=True)
        assert (lua.returncode, self.tap) == (0, None)
        return self.variables["rtmeta_label"], self.variables["rtmeta_key"]

    def _do(self, *command):
        match command:
            case ("getVariable", name):
                return self.variables.get(name)
            case ("setVariable", name, value):
                self.variables[name] = value
            case ("execute", "unset", name):
                self.variables.pop(name, None)
            case ("execute", "create_uuid", _):
                return new_id()
            case ("execute", "uuid_audio_stream", arguments):
                self._stream(*arguments.split()[1:])
            case ("execute", "playback", file):
                self._play(file)
            case ("execute", "curl", url):
                status, body = self._server.request(url.partition("8080")[2]) if self._server else (0, "")
                self.variables |= {"curl_response_code": str(status), "curl_response_data": str(body)}
            case _:
                assert command in (("answer",), ("ready",))
                return "true"

    def _stream(self, action, url="", *wire):
        if action == "stop":
            self.close()
            self.tap = None
        elif self._server:
            assert wire == ("stereo", "8k")
            self.tap = self.enter_context(dial(self._server, "http", harness.upgrade_request(url.partition("8080")[2])))
            assert b"101" in self.tap.recv(999)

    def _play(self, file):
        if file == "prompt.wav":
            played = np.frombuffer(b"".join(voice("female")), "<i2")
            heard = np.roll(played, 1200) // 8
        else:
            played = np.zeros(8 * int(file.removeprefix("silence_stream://")), "<i2")
            heard, self._answer = np.split(np.append(self._answer, played), [len(played)])
            if self._key:
                self.variables["playback_terminator_used"] = self._key
        stereo = np.stack([heard, played], axis=1).astype("<i2")
        with suppress(ConnectionError):
            for at in range(0, len(stereo) if self.tap else 0, PACKET):
                self.tap.sendall(harness.websocket_frame(stereo[at : at + PACKET].tobytes(), 2))
        time.sleep(0.05)


def test_an_answer_after_the_prompt_is_heard_and_the_tap_is_stopped(server):
    assert FreeSwitch(server, np.frombuffer(b"".join(voice("male")), "<i2"), None).run() == ("male", "")


def test_a_key_ends_the_wait(server):
    assert FreeSwitch(server, [], "1").run() == ("unknown", "1")


def test_the_call_goes_on_while_the_server_is_down():
    assert FreeSwitch(None, [], None).run() == ("unknown", "")
