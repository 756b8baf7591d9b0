"""Start the listeners, and stop them gently."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from rtmeta.bundled import DEFAULT_MODEL
from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.engine import Engine
from rtmeta.telephony.encoding_check import EncodingCheck
from rtmeta.telephony.server.logs import log_event, writing_logs
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.server.routes import build_app
from rtmeta.telephony.server.store import Store
from rtmeta.telephony.server.tcp import AudioSocketConnection, answer_agi
from rtmeta.telephony.server.udp import RtpListener
from rtmeta.telephony.server.versions import Versions
from rtmeta.telephony.settings import LINGER_S, Settings
from rtmeta.warmup import warm_up

BACKLOG = 4096
_UDP_BUFFER_BYTES = 4 << 20


def run(settings: Settings) -> None:
    """Serve until SIGTERM, SIGHUP or Ctrl-C."""
    models = {Path(model).stem: model for model in settings.model or [DEFAULT_MODEL]}
    serve = partial(_serve, settings, _load_engines(settings, models), Versions.of(models))
    with writing_logs():
        if sys.platform == "win32":
            asyncio.run(serve())
        else:
            import resource

            import uvloop

            with suppress(OSError, ValueError):  # A call is a file descriptor, and the usual soft limit is 1,024.
                resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
            uvloop.run(serve())


def _load_engines(settings: Settings, models: Mapping[str, str]) -> dict[str, Engine]:
    engines = {name: Engine(model) for name, model in models.items()}
    if len(engines) < len(settings.model):
        raise OptionError("two --model options have the same name")
    labels = (*next(iter(engines.values())).labels, UNKNOWN)
    if strangers := sorted(set(settings.branches) - set(labels)):
        raise OptionError(f"--branch {strangers[0]}: the labels are {', '.join(labels)}")
    for engine in engines.values():
        warm_up(engine)
    EncodingCheck.warm_up()
    return engines


def _watch_signals() -> tuple[asyncio.Event, asyncio.Event]:
    """Set at the first signal, and at the second."""
    drain, hurry = asyncio.Event(), asyncio.Event()
    if sys.platform != "win32":  # It has only Ctrl-C, which cancels the main task.
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, lambda: (hurry if drain.is_set() else drain).set())
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            loop.add_signal_handler(signal.SIGHUP, drain.set)  # A closing terminal may send two.
    return drain, hurry


async def _serve(settings: Settings, engines: Mapping[str, Engine], versions: Versions) -> None:
    drain, hurry = _watch_signals()
    async with AsyncExitStack() as cleanup:
        store = await _open_store(settings)
        cleanup.push_async_callback(store.close)
        manager = CallManager(settings, engines, store, versions)
        try:
            ports = await _listen(manager, cleanup)
            gc.freeze()  # Or each full collection would walk all of numba, and stall the calls meanwhile.
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            url = f"http://{host}:{ports['port']}/"
            log_event("listening", url=url, **ports, models=list(engines), **vars(versions))
            await drain.wait()
            log_event("draining", calls=len(manager.calls))
            endings = [asyncio.create_task(manager.drain()), asyncio.create_task(hurry.wait())]
            await asyncio.wait(endings, timeout=settings.shutdown_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await manager.close()


async def _open_store(settings: Settings) -> Store:
    if not settings.redis_url:
        return Store(settings.result_ttl_s, settings.max_results)
    from rtmeta.telephony.server.redis_store import RedisStore  # Its import is slow.

    return await RedisStore(settings.redis_url, settings.result_ttl_s, settings.max_results).connect()


async def _listen(manager: CallManager, cleanup: AsyncExitStack) -> dict[str, Any]:
    """Open the ports that the settings name, and return their numbers: 0 takes any that is free."""
    loop, settings = asyncio.get_running_loop(), manager.settings
    ports, rtp = {}, None

    def bind(setting: str, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        listener = _bound_socket(settings.host, getattr(settings, setting), kind)
        ports[setting] = listener.getsockname()[1]
        return listener

    if settings.audiosocket_port is not None:
        connection = partial(AudioSocketConnection, manager)
        cleanup.callback((await loop.create_server(connection, sock=bind("audiosocket_port"), backlog=BACKLOG)).close)
    if settings.agi_port is not None:
        answer = partial(answer_agi, manager)
        cleanup.callback((await asyncio.start_server(answer, sock=bind("agi_port"), backlog=BACKLOG)).close)
    if settings.rtp_port is not None:
        datagrams = bind("rtp_port", socket.SOCK_DGRAM)
        transport, rtp = await loop.create_datagram_endpoint(partial(RtpListener, manager), sock=datagrams)
        cleanup.callback(transport.close)
    runner = web.AppRunner(
        build_app(manager, rtp),
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=settings.idle_s,
        lingering_time=LINGER_S,
        shutdown_timeout=LINGER_S / 2,
    )
    await runner.setup()
    cleanup.push_async_callback(runner.cleanup)
    await web.SockSite(runner, bind("port"), backlog=BACKLOG).start()
    return ports


def _bound_socket(host: str, port: int, kind: socket.SocketKind) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if kind == socket.SOCK_STREAM:
            return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER_BYTES)
        listener.bind((host, port))
        return listener
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise OptionError(f"cannot listen on {host} port {port}: {cause}") from error
