"""The server's settings, and its refusal to start unsafely."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import OptionError
from rtmeta.telephony.options import CallOptions

MAX_MESSAGE_BYTES = 1 << 20
LINGER_S = 2.0
"""How long a peer has to take its farewell and close."""


@dataclass(frozen=True)
class Settings:
    """Each field is the option of `rtmeta serve` with the same name."""

    model: Sequence[str] = ()
    host: str = "127.0.0.1"
    port: int = 8080
    audiosocket_port: int | None = None
    agi_port: int | None = None
    rtp_port: int | None = None
    rtp_payload: Sequence[str] = ()
    branch: Sequence[str] = ()
    call: CallOptions = field(default_factory=CallOptions)
    public_url: str | None = None
    token: str | None = field(default=None, repr=False)
    twilio_auth_token: str | None = field(default=None, repr=False)
    allow: Sequence[str] = ()
    allow_origin: Sequence[str] = ()
    webhook_url: str | None = field(default=None, repr=False)
    webhook_secret: str | None = field(default=None, repr=False)
    redis_url: str | None = field(default=None, repr=False)
    result_ttl_s: float = 600
    max_results: int = 20_000
    max_calls: int = 2000
    max_upload_mb: float = 64
    idle_s: float = 5
    shutdown_s: float = 25

    def __post_init__(self) -> None:
        for name in ("result_ttl_s", "max_results", "max_calls", "max_upload_mb", "idle_s", "shutdown_s"):
            if not 0 < getattr(self, name) < math.inf:
                raise OptionError(f"--{name.replace('_', '-')} must be a number above 0")
        urls = [("--public-url", self.public_url), ("--webhook-url", self.webhook_url)]
        urls += [("--allow-origin", url) for url in self.allow_origin]
        for option, url in [*urls, *(("--branch", url) for url in self.branches.values())]:
            if url is not None and not _is_web_address(url):
                raise OptionError(f"{option} needs an address that starts with https:// or http://")
        if self.branches and UNKNOWN not in self.branches:
            raise OptionError(f"add --branch {UNKNOWN}=URL, for the calls that get no label")
        self._check_safety()

    def _check_safety(self) -> None:
        is_exposed = not is_loopback(self.host)
        if self.token is not None and not re.fullmatch(r"[A-Za-z0-9._~+=-]+", self.token):
            raise OptionError("--token goes into addresses, so use only letters, digits and . _ ~ + = -")
        if (is_exposed or self.public_url) and not self.token:
            where = f"--host {self.host}" if is_exposed else "--public-url"
            raise OptionError(f"{where} lets other machines in: set --token or RTMETA_TOKEN")
        has_open_ports = any(port is not None for port in (self.audiosocket_port, self.agi_port, self.rtp_port))
        if not self.allowed_networks and is_exposed and has_open_ports:
            raise OptionError("AudioSocket, FastAGI and RTP have no authentication: name their senders with --allow")
        if self.twilio_auth_token and not self.public_url:
            raise OptionError("--twilio-auth-token needs --public-url, the address that Twilio signs")
        if self.webhook_url and not self.webhook_secret:
            raise OptionError("--webhook-url needs --webhook-secret, to sign with")

    @cached_property
    def branches(self) -> dict[str, str]:
        """The address for each label."""
        return {label: url for label, _, url in (branch.partition("=") for branch in self.branch)}

    @cached_property
    def allowed_networks(self) -> list[IPv4Network | IPv6Network]:
        try:
            return [ip_network(network, strict=False) for network in self.allow]
        except ValueError as error:
            raise OptionError(f"--allow: {error}") from error

    def allows(self, peer_host: str) -> bool:
        """Whether a peer may use the protocols that have no authentication."""
        if not self.allowed_networks:
            return is_loopback(peer_host)
        address = ip_address(plain_address(peer_host))
        return any(address in network for network in self.allowed_networks)


def plain_address(host: str) -> str:
    """One spelling per address: a dual-stack socket reports IPv4 peers in IPv6 form."""
    address = ip_address(host)
    return str((isinstance(address, IPv6Address) and address.ipv4_mapped) or address)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(plain_address(host)).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
