"""Spread work over a Dask cluster, which reruns whatever a lost worker held."""

import operator
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from rtmeta.core.errors import Error
from rtmeta.extras import needs_extra

with needs_extra("cluster"):
    import cloudpickle  # type: ignore[import-untyped]
    import distributed

_CONNECT_S, _WAIT_FOR_WORKERS_S, _ROLL_CALL_S = 10, 120, 5
_TASKS_PER_THREAD, _FEWEST_RUNNING = 4, 16
_dask: Any = distributed


def _result(client: Any, future: Any) -> Any:
    while not future.done():  # Left alone, Dask waits for ever once its last worker is gone.
        with suppress(TimeoutError):
            return future.result(timeout=_ROLL_CALL_S)
        client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS_S)
    return future.result()


def _in_order(client: Any, pickled_work: bytes, tasks: Sequence[Any]) -> Iterator[Any]:
    # Sent as a task, not scattered: a task's result can be made again when the worker that held it dies. And as bytes,
    # since the scheduler unpickles every task, and would need rtmeta.
    shared, running = client.submit(pickle.loads, pickled_work, pure=False), deque[Any]()
    for number, task in enumerate(tasks):
        if number % _FEWEST_RUNNING == 0:  # Workers come and go.
            most_running = max(_FEWEST_RUNNING, _TASKS_PER_THREAD * sum(client.nthreads().values()))
        running.append(client.submit(operator.call, shared, task, pure=False))
        while len(running) >= most_running:
            yield _result(client, running.popleft())
    while running:
        yield _result(client, running.popleft())


def _with_clear_errors[Result](client: Any, results: Iterator[Result], address: str) -> Iterator[Result]:
    try:
        yield from results
    except TimeoutError as error:
        raise Error(f"the Dask scheduler at {address} has no workers") from error
    except ImportError as error:
        raise Error(f"a Dask worker lacks what this machine has installed: {error}") from error
    except _dask.KilledWorker as error:
        raise Error("the same files killed several Dask workers in turn") from error
    except Exception as error:
        # Which error a lost connection gives depends on the call that meets it, and on Dask's release.
        if isinstance(error, (CancelledError, OSError)) or client.status != "running":
            raise Error(f"lost the Dask scheduler at {address}") from error
        raise


@contextmanager
def results_from_cluster[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], address: str
) -> Iterator[Iterator[Result]]:
    try:
        pickled_work = cloudpickle.dumps(work)
    except (pickle.PicklingError, TypeError) as error:
        raise Error(f"the recogniser cannot be sent to Dask's workers: {error}; name it as module:Class") from error
    try:
        client = _dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield _with_clear_errors(client, _in_order(client, pickled_work, tasks), address)
