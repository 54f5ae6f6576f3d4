"""A call's corrected time: what it counts and what it leaves out, on a machine whose scheduler is scripted."""

import threading
import time

import pytest

from spectrobench.worker.sampling import clock


class Machine:
    """Stands in for the clocks and counters, which move only when a test says so."""

    def __init__(self):
        self.now = self.cpu = self.queued = self.waits = 0
        self.taken_off = 0  # seconds without a core, on either side of each look at the queue

    def work(self, seconds):
        self.now += seconds
        self.cpu += seconds

    def sleep(self, seconds):
        self.now += seconds
        self.waits += 1

    def wait_for_a_core(self, seconds):
        self.now += seconds
        self.queued += seconds

    def look_at_the_queue(self):
        self.wait_for_a_core(self.taken_off)
        seen = self.queued
        self.wait_for_a_core(self.taken_off)
        return seen

    def perf_counter(self):
        return self.now

    def process_time(self):
        return self.cpu

    def read(self, work=0, sleep=0, queue=0, on_host=True):
        def call():
            self.work(work)
            self.wait_for_a_core(queue)
            if sleep:
                self.sleep(sleep)

        return clock.read(call, on_host)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(clock, "time", machine)
    monkeypatch.setattr(clock, "_seconds_queued", machine.look_at_the_queue)
    monkeypatch.setattr(clock, "_voluntary_waits", lambda: machine.waits)
    monkeypatch.setattr(clock, "_cpu_clock_is_fine", lambda: True)
    return machine


@pytest.mark.parametrize(("sleep", "wall", "corrected"), [(0, 9, 2), (3, 12, 5)])
def test_corrected_time_leaves_out_the_wait_for_a_core(machine, sleep, wall, corrected):
    assert machine.read(work=2, sleep=sleep, queue=7) == (wall, corrected)


@pytest.mark.parametrize("taken_off", [1, 50])
def test_wait_for_a_core_before_or_after_the_call_does_not_hide_its_sleep(machine, taken_off):
    machine.taken_off = taken_off
    assert machine.read(work=2, sleep=3) == (5, 5)


def test_wall_time_stands_off_the_host(machine):
    assert machine.read(work=2, queue=7, on_host=False) == (9, 9)


def test_cpu_clock_that_ticks_at_10_ms_is_not_believed(monkeypatch):
    assert clock._cpu_clock_is_fine.__wrapped__()
    exact = time.process_time
    monkeypatch.setattr(time, "process_time", lambda: exact() // 0.01 * 0.01)
    monkeypatch.setattr(clock, "_cpu_clock_is_fine", clock._cpu_clock_is_fine.__wrapped__)
    monkeypatch.setattr(clock, "_seconds_queued", lambda: 0.0)
    readings = [clock.read(lambda: sum(range(20_000)), on_host=True) for _ in range(100)]
    assert all(reading.corrected == reading.wall > 0 for reading in readings)


def test_real_sleep_is_seen_as_a_wait(monkeypatch):
    monkeypatch.setattr(clock, "_seconds_queued", lambda: 0.0)
    reading = clock.read(lambda: time.sleep(0.1), on_host=True)
    assert reading.corrected == reading.wall


def test_real_work_on_another_thread_is_counted(monkeypatch):
    def spin():
        while time.thread_time() < 0.02:
            pass

    def call():
        (thread := threading.Thread(target=spin)).start()
        thread.join()

    monkeypatch.setattr(clock, "_voluntary_waits", lambda: 0)  # so that only CPU time can show it
    reading = clock.read(call, on_host=True)
    assert reading.corrected >= min(0.02, reading.wall)
