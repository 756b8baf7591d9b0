"""Play calls to a real Asterisk's AMD(), with the settings that it ships with."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import soundfile

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from tools.events.sounds import INDICATIONS
from tools.telephony.harness import wait_until

_USR = INDICATIONS.parents[2] / "usr"
_MODULES = "pbx_config res_timing_timerfd res_clioriginate app_amd app_playback app_verbose format_wav"
_DIALPLAN = """[amd]
exten => _X!,1,Answer()
 same => n,AMD()
 same => n,Verbose(AMD ${EXTEN} ${AMDSTATUS})
"""
_CALLS_AT_ONCE = 40  # They run in real time.


def asterisk_answers(calls: Sequence[Floats]) -> list[str]:
    """`human`, `machine`, `notsure` or `hangup` for each."""
    with tempfile.TemporaryDirectory() as name:
        folder, library = Path(name), next(_USR.glob("lib/*/asterisk")).parent
        folders = "".join(f"ast{kind}dir={folder}\n" for kind in ("etc", "cache", "varlib", "db", "key", "run", "log"))
        folders += f"astmoddir={library}/asterisk/modules\nastdatadir={_USR}/share/asterisk"
        files = {
            "asterisk": f"[directories]\n{folders}",
            "modules": "[modules]\nautoload=no\n" + "".join(f"load={each}.so\n" for each in _MODULES.split()),
            "extensions": _DIALPLAN,
            "logger": "[logfiles]\ncalls.log=verbose",
            "stasis": "",
        }
        for file, text in files.items():
            (folder / f"{file}.conf").write_text(text + "\n")
        shutil.copy(INDICATIONS.with_name("amd.conf"), folder)
        loader = [next(library.glob("ld-linux*")), "--library-path", f"{library}:{_USR}/lib"]
        asterisk = [*loader, _USR / "sbin/asterisk", "-C", folder / "asterisk.conf"]

        def tell(command: str) -> str:
            return subprocess.run([*asterisk, "-rx", command], capture_output=True, text=True).stdout

        def answers() -> dict[str, str]:
            return dict(re.findall(r": AMD (\d+) (\w+)", (folder / "calls.log").read_text()))

        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen([*asterisk, "-fn"], **quiet) as process:
            try:
                wait_until(lambda: "fully booted" in tell("core waitfullybooted"))
                for number, samples in enumerate(calls):
                    wait_until(lambda begun=number: begun - len(answers()) < _CALLS_AT_ONCE)
                    soundfile.write(folder / f"{number}.wav", samples, RATE_HZ, "PCM_16")
                    tell(f"channel originate Local/{number}@amd/n application Playback {folder}/{number}")
                wait_until(lambda: len(answers()) == len(calls))
            finally:
                process.kill()
        found = answers()
        return [found[str(number)].lower() for number in range(len(calls))]
