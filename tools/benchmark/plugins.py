"""The table on voice activity detectors in Pipecat and LiveKit Agents, each beside the framework's own."""

import asyncio
import importlib.util
from collections.abc import Awaitable, Callable
from typing import Any

from tools.benchmark import clocks
from tools.benchmark.features import Bench
from tools.benchmark.inputs import WIDE_HZ
from tools.benchmark.live import CALL_S, PACKET_S, PROMPT_S, Call, make_call
from tools.benchmark.tables import Cell, table

_CALLS = 3
Detect = Callable[[Call], Awaitable[None]]


def _pipecat(bench: Bench, is_ours: bool) -> Detect:
    from loguru import logger

    logger.disable("pipecat")
    from pipecat.audio.vad.silero import SileroVADAnalyzer

    from rtmeta.integrations.pipecat import VoiceActivityAnalyzer

    theirs = None if is_ours else SileroVADAnalyzer()  # It loads its model anew each time, which is not counted.

    async def detect(call: Call) -> None:
        analyzer: Any = theirs or VoiceActivityAnalyzer(bench.engines["gender"])
        analyzer.set_sample_rate(call.rate_hz)
        for number, chunk in enumerate(call.heard):
            if number < len(call.played):
                analyzer.tap.push_prompt(call.played[number], call.rate_hz)
            await analyzer.analyze_audio(chunk)

    return detect


def _livekit(bench: Bench, is_ours: bool) -> Detect:
    from livekit import rtc
    from livekit.agents import inference

    from rtmeta.integrations.livekit import VoiceActivityDetector

    async def detect(call: Call) -> None:
        stream: Any = (VoiceActivityDetector(bench.engines["gender"]) if is_ours else inference.VAD()).stream()
        if call.played:  # A session hands its speech over ahead of time.
            stream.tap.push_prompt(b"".join(call.played), call.rate_hz)
        for chunk in call.heard:
            stream.push_frame(rtc.AudioFrame(chunk, call.rate_hz, 1, len(chunk) // 2))
            await asyncio.sleep(0)
        stream.end_input()
        async for _ in stream:
            pass
        await stream.aclose()

    return detect


def plugins(bench: Bench) -> str:
    inputs, frameworks = bench.inputs, {"pipecat": _pipecat, "livekit": _livekit}
    clips, prompt = inputs.clips(CALL_S, WIDE_HZ)[:_CALLS], inputs.speech(PROMPT_S, WIDE_HZ, bench.sizes.clips)
    trials = {"rtmeta": (True, None), "rtmeta, with a prompt": (True, prompt), "Its own Silero VAD": (False, None)}

    def calls_per_core(detect: Detect, calls: list[Call]) -> float:
        with asyncio.Runner() as runner:
            cost = clocks.warm(lambda: [runner.run(detect(call)) for call in calls], bench.sizes.patience_s)
        return len(calls) * CALL_S / cost.cpu_s

    rows: list[list[Cell]] = []
    for title, (is_ours, played) in trials.items():
        calls = [make_call(clip, WIDE_HZ, PACKET_S, played) for clip in clips]
        detectors = (importlib.util.find_spec(name) and load(bench, is_ours) for name, load in frameworks.items())
        rows.append([title, *(calls_per_core(detect, calls) if detect else None for detect in detectors)])
    return table(["Calls per core", "Pipecat", "LiveKit Agents"], rows)
