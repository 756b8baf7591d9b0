import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmeta
from rtmeta.workers import batch_slices, results_in_order


@given(st.lists(st.integers(0, 20 << 20), max_size=60), st.integers(1, 64))
def test_batches_hold_each_file_once_and_in_order(sizes, jobs):
    numbers = range(len(sizes))
    batches = [numbers[part] for part in batch_slices(sizes, jobs)]
    assert all(batches) and [number for batch in batches for number in batch] == list(numbers)


def test_a_few_compressed_files_still_reach_every_core():
    assert len(batch_slices([400_000] * 100, jobs=16)) >= 32


def test_an_interruption_ends_busy_workers_and_none_of_the_callers_processes():
    bystander = multiprocessing.Process(target=time.sleep, args=(600,))
    bystander.start()
    try:
        with pytest.raises(KeyboardInterrupt), results_in_order(time.sleep, [0, 600, 600, 600], 2) as results:
            next(results)
            raise KeyboardInterrupt
        assert multiprocessing.active_children() == [bystander]
    finally:
        bystander.kill()


def test_an_interruption_while_results_are_on_their_way_does_not_hang():
    program = """
import contextlib
from rtmeta.workers import results_in_order
for _ in range(10):
    with contextlib.suppress(KeyboardInterrupt), results_in_order(bytes, [1_500_000] * 50, 2) as results:
        next(results)
        raise KeyboardInterrupt
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_gives_one_line():
    with pytest.raises(rtmeta.Error, match="killed"), results_in_order(die, [1, 2], 2) as results:
        list(results)


def die_while_sending(number):
    """Half of a result leaves, as when the kernel wants the worker's memory back."""
    if number == 1:
        multiprocessing.connection.Connection._send_bytes = lambda self, data: (self._send(b"\0\0\1\0half"), die(0))
    return number


@pytest.mark.skipif(sys.platform != "linux", reason="the workers must be forked")
def test_a_worker_killed_in_the_midst_of_a_result_does_not_hang_the_rest():
    with results_in_order(die_while_sending, range(9), 2) as results:
        assert next(results) == 0
        with pytest.raises(rtmeta.Error, match="killed"):
            next(results)


def test_a_tasks_error_reaches_the_caller_in_its_turn():
    with results_in_order(int, ["1", "x", "3"], 2) as results:
        assert next(results) == 1
        with pytest.raises(ValueError, match="'x'"):
            next(results)


def absolutes(numbers):
    with results_in_order(abs, numbers, 2) as results:
        return list(results)


def test_a_worker_of_the_callers_own_pool_does_the_work_itself():
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(absolutes, ([-1, -2],)) == [1, 2]
