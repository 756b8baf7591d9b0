"""Prometheus metrics. No label takes its value from a peer."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from rtmeta.telephony.server.logs import DROPPED_LINES
from rtmeta.telephony.server.versions import Versions

_WAIT_BUCKETS_S = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 30)


class Metrics:
    def __init__(self, count_calls: Callable[[], int], versions: Versions, *, has_redis: bool) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(DROPPED_LINES)
        Info("rtmeta_build", "The software", registry=registry).info({"version": versions.version})
        models = Info("rtmeta_model", "The models", ("model",), registry=registry)
        for name, version in versions.model_versions.items():
            models.labels(name).info({"version": version})
        self.redis_up = Gauge("rtmeta_redis_up", "Whether Redis takes writes", registry=registry if has_redis else None)
        Gauge("rtmeta_calls_active", "Calls being heard", registry=registry).set_function(count_calls)
        self._calls = Counter("rtmeta_calls", "Results", ("protocol", "label", "reason"), registry=registry)
        self._waits = Histogram(
            "rtmeta_wait_seconds", "From connection to result", buckets=_WAIT_BUCKETS_S, registry=registry
        )
        self.faults = Counter("rtmeta_faults", "Peers refused, or with bad input", ("protocol",), registry=registry)
        self.webhooks = Counter("rtmeta_webhooks", "Webhooks, after retries", ("outcome",), registry=registry)

    def count_result(self, protocol: str, label: str, reason: str, wait_s: float) -> None:
        self._calls.labels(protocol, label, reason).inc()
        self._waits.observe(wait_s)
