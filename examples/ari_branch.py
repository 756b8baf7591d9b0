"""A Stasis application for Asterisk: it sends each caller to rtmeta as RTP, sets RTMETA_LABEL, and lets the call go on.

A key ends the wait, and is left in RTMETA_KEY.
Start `rtmeta serve --rtp-port 4000` first. docs/platforms/rtp.md has the dialplan.
"""

import argparse
import asyncio
import os
import sys
from contextlib import AsyncExitStack, suppress
from typing import Any
from weakref import WeakValueDictionary

import aiohttp

APP = "rtmeta"
DEADLINE_S = 4


class Brancher:
    def __init__(self, http: aiohttp.ClientSession, options: argparse.Namespace) -> None:
        self._http, self._options = http, options
        self.helpers_started = asyncio.Semaphore(0)
        self.key: asyncio.Future[str] = asyncio.Future()

    async def branch(self, caller: str) -> None:
        try:
            label = await self._hear(caller)
            for name, value in (("RTMETA_LABEL", label), ("RTMETA_KEY", self.key.result() if self.key.done() else "")):
                await self._ari("POST", f"channels/{caller}/variable", variable=name, value=value)
        except (aiohttp.ClientError, TimeoutError) as error:
            print(f"no label for {caller}: {type(error).__name__}", file=sys.stderr)
        with suppress(aiohttp.ClientError, TimeoutError):  # The caller may have hung up.
            await self._ari("POST", f"channels/{caller}/continue")

    async def _hear(self, caller: str) -> str:
        async with AsyncExitStack() as cleanup:

            async def create(path: str, kind: str, **query: str) -> Any:
                made = await self._ari("POST", path, **query)
                cleanup.push_async_callback(self._delete, f"{kind}/{made['id']}")
                return made

            snoop = await create(f"channels/{caller}/snoop", "channels", app=APP, appArgs=f"helper,{caller}", spy="in")
            media = await create(
                "channels/externalMedia",
                "channels",
                app=APP,
                data=f"helper,{caller}",
                external_host=self._options.rtp,
                format="slin16",
            )
            async with asyncio.timeout(DEADLINE_S):  # A bridge refuses a channel until its StasisStart.
                for _ in (snoop, media):
                    await self.helpers_started.acquire()
            source = "{UNICASTRTP_LOCAL_ADDRESS}:{UNICASTRTP_LOCAL_PORT}".format(**media["channelvars"])
            await self._rtmeta("PUT", caller, rtp_source=source, deadline_s=DEADLINE_S)
            bridge = await create("bridges", "bridges", type="mixing")
            await self._ari("POST", f"bridges/{bridge['id']}/addChannel", channel=f"{snoop['id']},{media['id']}")
            label = asyncio.create_task(self._rtmeta("GET", caller, format="text", wait=DEADLINE_S + 1))
            cleanup.callback(label.cancel)
            await asyncio.wait([label, self.key], timeout=DEADLINE_S + 0.25, return_when=asyncio.FIRST_COMPLETED)
            return label.result() if label.done() else "unknown"

    async def _delete(self, path: str) -> None:
        with suppress(aiohttp.ClientError, TimeoutError):  # It may have gone with the caller.
            await self._ari("DELETE", path)

    async def _ari(self, method: str, path: str, **query: str) -> Any:
        async with self._http.request(method, f"{self._options.ari}/ari/{path}", params=query) as reply:
            return await reply.json(content_type=None)

    async def _rtmeta(self, method: str, call_id: str, **query: str | int) -> str:
        url, token = f"{self._options.rtmeta}/calls/{call_id}", os.environ.get("RTMETA_TOKEN", "")
        async with self._http.request(method, url, params=query, headers={"Authorization": f"Bearer {token}"}) as reply:
            return await reply.text()


async def main(options: argparse.Namespace) -> None:
    timeout, unlimited = aiohttp.ClientTimeout(total=DEADLINE_S + 3), aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(raise_for_status=True, timeout=timeout, connector=unlimited) as http,
        http.ws_connect(f"{options.ari}/ari/events?app={APP}") as events,
        asyncio.TaskGroup() as calls,
    ):
        print("Waiting for calls", flush=True)
        branchers = WeakValueDictionary[str, Brancher]()
        async for message in events:
            match message.json():
                case {"type": "StasisStart", "args": ["helper", caller]}:
                    if brancher := branchers.get(caller):
                        brancher.helpers_started.release()
                case {"type": "ChannelDtmfReceived", "channel": {"id": caller}, "digit": key}:
                    if (brancher := branchers.get(caller)) and not brancher.key.done():
                        brancher.key.set_result(key)
                case {"type": "StasisStart", "channel": {"id": caller}}:
                    brancher = branchers[caller] = Brancher(http, options)
                    calls.create_task(brancher.branch(caller))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ari", required=True, help="http://USER:PASSWORD@HOST:8088")
    parser.add_argument("--rtmeta", default="http://127.0.0.1:8080")
    parser.add_argument("--rtp", default="127.0.0.1:4000", help="where Asterisk sends the audio")
    asyncio.run(main(parser.parse_args()))
