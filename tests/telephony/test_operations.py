"""Starting, stopping, webhooks and replicas."""

import hmac
import json
import queue
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version

import pytest

from tests.telephony.support import audiosocket, code_blocks, dial, dialplan, free_port, new_id, voice, websocket
from tools.telephony import harness
from tools.telephony.harness import END_FRAME, LOOPBACK, wait_until

RESULT_OF_0_1_0 = """{"version": 1, "call_id": "old", "status": "final", "label": "male", "confidence": 0.98,
"scores": {"female": 0.02, "male": 0.98}, "reason": "plateau", "time_s": 0.8, "speech_s": 0.4, "kept_share": 0.3,
"other_models": {}, "error": null}"""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--public-url=https://example.com"], "--token"),
        (["--port=TAKEN"], "in use"),
        (["--branch=unknown=https://example.com", "--branch=woman=https://example.com"], "female, male, unknown"),
        (["--port=0", "--rtp-port=0", "--rtp-payload=96=opus/48000"], "97=L16/16000"),
    ],
)
def test_a_server_that_cannot_start_says_why_in_one_line(server, options, cause):
    options = [option.replace("TAKEN", str(server.ports["port"])) for option in options]
    done = subprocess.run(
        [sys.executable, "-m", "rtmeta", "serve", *options], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr


def test_help_loads_neither_the_compiler_nor_the_runtime():
    command = [sys.executable, "-X", "importtime", "-m", "rtmeta", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded & {"typer", "numba", "onnxruntime"} == {"typer"}


def test_a_misspelt_variable_stops_the_start(start_server):
    with pytest.raises(RuntimeError, match="RTMETA_REDIS_ULR is not a setting: did you mean RTMETA_REDIS_URL"):
        start_server(env={"RTMETA_REDIS_ULR": "redis://127.0.0.1"})


def test_the_version_is_printed():
    assert subprocess.check_output([sys.executable, "-m", "rtmeta", "--version"], text=True).split() == [
        "rtmeta",
        version("rtmeta"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="sets a pipe's size")
def test_a_log_that_nobody_reads_holds_up_neither_calls_nor_the_exit(server):
    command = [sys.executable, "-m", "rtmeta", "serve", "--port=0", "--audiosocket-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, pipesize=4096) as process:
        try:
            address = LOOPBACK, json.loads(process.stderr.readline())["audiosocket_port"]
            for _ in range(100):
                with socket.create_connection(address, 20) as asterisk:
                    asterisk.sendall(b"".join(harness.audiosocket_call(new_id(), [])) + END_FRAME)
                    assert asterisk.recv(9) == END_FRAME
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()


def test_a_reserved_call_is_heard_and_waited_for_although_the_server_is_told_to_stop(start_server):
    server, call_id = start_server("--audiosocket-port=0"), new_id()
    assert dialplan(server, "start", call_id=call_id)["RTMETA_STATUS"] == "pending"
    server.process.terminate()
    wait_until(lambda: server.request("/health")[0] == 503)
    with dial(server, "audiosocket", *harness.audiosocket_call(call_id, voice("male"))) as asterisk:
        assert asterisk.recv(9) == END_FRAME
    assert dialplan(server, "start", call_id=new_id())["RTMETA_ERROR"] == "draining"
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.wait(2)
    assert dialplan(server, "result", call_id=call_id)["RTMETA_LABEL"] == "male"
    assert server.process.wait(10) == 0


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_lets_calls_finish(start_server, name):
    server, call_id = start_server("--audiosocket-port=0"), new_id()
    opening, *frames = harness.audiosocket_call(call_id, voice("female"))
    with dial(server, "audiosocket", opening) as asterisk, ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.result, call_id, 30)  # Asked afterwards, it would race the server's exit.
        wait_until(lambda: server.result(call_id, 0)["status"] == "pending")
        server.process.send_signal(signal.Signals[name])
        wait_until(lambda: server.request("/health")[0] == 503)
        assert "shutting down" in audiosocket(server, new_id(), [])["error"]
        asterisk.sendall(b"".join(frames))
        assert asterisk.recv(9) == END_FRAME
    assert waiting.result()["label"] == "female"
    assert server.process.wait(20) == 0
    assert '"level": "error"' not in server.log


def test_calls_that_outlast_the_shutdown_are_handed_back(start_server):
    server, call_id = start_server(*harness.ALL_PORTS, "--shutdown-s=0.1", "--deadline-s=600", "--idle-s=600"), new_id()
    with (
        dial(server, "audiosocket", *harness.audiosocket_call(call_id, [])) as asterisk,
        dial(server, "agi"),
        dial(server, "http", b"POST /analyze HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nRIFF"),
        dial(server, "http", b"GET /calls/x?wait=60 HTTP/1.1\r\nHost: localhost\r\n\r\n") as look_up,
    ):
        wait_until(lambda: server.result(call_id, 0)["status"] == "pending")
        server.process.terminate()
        assert asterisk.recv(9) == END_FRAME
        assert b"404" in look_up.recv(999)
        assert server.process.wait(20) == 0
    assert all(json.loads(line)["level"] == "info" for line in server.log.splitlines())


def test_the_webhook_is_signed_and_retried_but_not_redirected(start_server):
    posts, statuses = queue.Queue(), [307, 200]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(statuses.pop(0))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer((LOOPBACK, 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://{LOOPBACK}:{receiver.server_port}/hook"
        server = start_server("--audiosocket-port=0", f"--webhook-url={url}", "--webhook-secret=hush")
        result = audiosocket(server, new_id(), voice("male"))
        (first_path, _, _), (path, headers, body) = posts.get(timeout=10), posts.get(timeout=10)
        wait_until(lambda: 'rtmeta_webhooks_total{outcome="delivered"} 1.0' in server.request("/metrics")[1])
        receiver.shutdown()
    assert (first_path, path, json.loads(body)) == ("/hook", "/hook", result)
    expected = hmac.new(b"hush", headers["Rtmeta-Timestamp"].encode() + b"." + body, "sha256").hexdigest()
    assert headers["Rtmeta-Signature"] == expected
    documented = {}
    exec(next(block for block in code_blocks("server.md", "python") if "def is_genuine" in block), documented)
    assert [documented["is_genuine"](headers, text, b"hush") for text in (body, body + b" ")] == [True, False]


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_replicas_answer_for_each_other_and_outlive_redis(start_server, start_redis):
    redis = pytest.importorskip("redis")

    def waited_for_on_the_other(call_id):
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(second.result, call_id, 30)
            opening, *frames = harness.audiosocket_call(call_id, voice("female"))
            with dial(first, "audiosocket", opening) as asterisk:
                wait_until(lambda: second.result(call_id, 0)["status"] == "pending")
                asterisk.sendall(b"".join(frames))
                return waiting.result(10)

    process, path = start_redis()
    first, second = (start_server("--audiosocket-port=0", f"--redis-url=unix://{path}") for _ in range(2))
    call_id = new_id()
    result = waited_for_on_the_other(call_id)
    assert result["label"] == "female"
    assert audiosocket(second, call_id, voice("male")) == result
    [reply] = websocket(second, f"/freeswitch?sample_rate=8000&call_id={call_id}", voice("male"))
    assert json.loads(reply)["data"].items() >= {"label": "unknown", "error_code": "duplicate"}.items()
    with redis.Redis(unix_socket_path=str(path)) as client:
        assert 0 < client.ttl(f"rtmeta:v1:result:{call_id}") <= 600
        client.set("rtmeta:v1:result:old", RESULT_OF_0_1_0)
    assert second.result("old").items() >= json.loads(RESULT_OF_0_1_0).items()
    assert dialplan(second, "result", call_id="old").items() >= {"RTMETA_LABEL": "male", "RTMETA_KEY": ""}.items()
    assert "rtmeta_redis_up 1" in first.request("/metrics")[1]

    first.request(f"/calls/{(call_id := new_id())}?min_confidence=1&max_speech_s=0.5", method="PUT")
    second.request("/health")
    assert audiosocket(second, call_id, voice("male"))["reason"] == "deadline"

    with redis.Redis(unix_socket_path=str(path)) as client:
        client.config_set("maxmemory", 1)  # It now answers reads and refuses writes, as a read-only replica does.
        assert first.request("/health")[1]["status"] == "degraded"
        client.execute_command("ACL", "SETUSER", "keys-only", "on", ">hush", "~*", "resetchannels", "+@all")
    with pytest.raises(RuntimeError, match="channels that start with rtmeta"):
        start_server(f"--redis-url=unix://keys-only:hush@{path}")

    process.terminate()
    process.wait()
    assert audiosocket(first, new_id(), voice("male"))["label"] == "male"
    assert first.request("/health")[1]["status"] == "degraded"
    assert "rtmeta_redis_up 0" in first.request("/metrics")[1]
    assert dialplan(first, "result", call_id=new_id())["RTMETA_ERROR"] == "redis_unreachable"
    start_redis()
    wait_until(lambda: all(replica.request("/health")[1]["status"] == "ok" for replica in (first, second)))
    assert waited_for_on_the_other(new_id())["label"] == "female"


def test_a_missing_redis_stops_the_start(start_server):
    pytest.importorskip("redis")
    with socket.socket() as closed_port, pytest.raises(RuntimeError, match=r"^rtmeta: cannot reach Redis[^@]*$"):
        closed_port.bind((LOOPBACK, free_port()))
        start_server(f"--redis-url=redis://:hush@{LOOPBACK}:{closed_port.getsockname()[1]}")


@pytest.mark.skipif(sys.platform != "linux", reason="the tool needs Linux")
def test_the_load_tool_finds_the_librarys_decisions(server):
    options = ["examples/clips", "--calls=20", "--kind=early", "--protocol=twilio", "--ramp-s=0.1", "--seconds=1.5"]
    done = subprocess.run(
        [sys.executable, "-m", "tools.telephony.load", *options], cwd=harness.ROOT, capture_output=True
    )
    equal, _, checked = done.stdout.split(b"|")[-2].split()
    assert int(equal) == int(checked) > 0
