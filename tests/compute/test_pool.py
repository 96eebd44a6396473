import os
import threading
import time

import pytest

from vecrl.compute import pool

needs_two_cores = pytest.mark.skipif(
    len(getattr(os, "sched_getaffinity", lambda _: ())(0)) < 2, reason="it needs Linux and two cores"
)


@pytest.mark.parametrize(
    ("files", "own_group", "cores"),
    [
        ({}, "0::/", 64),
        ({"cpu.max": "max 100000"}, "0::/", 64),
        ({"cpu.max": "250000 100000"}, "0::/", 3),
        ({"cpu.max": "10000 100000"}, "", 1),
        ({"jobs/cpu.max": "400000 100000", "jobs/mine/cpu.max": "max 100000"}, "0::/jobs/mine", 4),
        ({"other/cpu.max": "100000 100000"}, "0::/jobs", 64),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, "4:cpu,cpuacct:/docker/1", 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "4:cpu:/", 64),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, files, own_group, cores):
    for name, text in (files | {"own": own_group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(pool, "CGROUPS", tmp_path)
    monkeypatch.setattr(pool, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert pool.usable_cores() == cores


@pytest.mark.parametrize("caller_works", [True, False])
def test_jobs_run_at_once_each_on_its_own_thread(caller_works):
    all_there, threads = threading.Barrier(3, timeout=60), []
    pool.Pool(3).run([lambda: (all_there.wait(), threads.append(threading.current_thread()))] * 3, caller_works)
    assert len(set(threads)) == 3
    assert (threading.current_thread() in threads) == caller_works


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_is_raised_once_the_other_jobs_have_ended(failing):
    failed, ended = threading.Event(), []
    jobs = [lambda: (failed.wait(60), ended.append(True))]
    jobs.insert(failing, lambda: (failed.set(), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        pool.Pool(2).run(jobs)
    assert ended


def test_the_caller_does_the_job_of_a_worker_that_does_not_come():
    workers, blocked, free, threads = pool.Pool(2), threading.Event(), threading.Event(), []
    other = threading.Thread(target=workers.run, args=([blocked.wait, lambda: (blocked.set(), free.wait(60))],))
    other.start()
    blocked.wait()
    workers.run([lambda: threads.append(threading.current_thread())] * 2)
    free.set()
    other.join()
    assert threads == [threading.current_thread()] * 2


@needs_two_cores
def test_a_worker_that_stalls_in_a_job_gets_the_callers_core_until_the_next_run(monkeypatch):
    cores, workers, begun, seen = os.sched_getaffinity(0), pool.Pool(2), threading.Semaphore(0), []
    monkeypatch.setattr(pool, "_current_core", lambda: min(cores))

    def stall():
        seen.append(os.sched_getaffinity(0))
        begun.release()
        deadline = time.monotonic() + 60
        while os.sched_getaffinity(0) == seen[-1] and time.monotonic() < deadline:
            time.sleep(0.01)
        seen.append(os.sched_getaffinity(0))

    for _ in range(2):
        workers.run([begun.acquire, stall])
    assert seen == [cores - {min(cores)}, {min(cores)}] * 2


@needs_two_cores
def test_a_worker_keeps_off_the_callers_core_and_the_caller_stays_free(monkeypatch):
    workers, cores = pool.Pool(2), os.sched_getaffinity(0)
    for core in sorted(cores)[:2]:
        allowed, begun = [], threading.Semaphore(0)
        monkeypatch.setattr(pool, "_current_core", lambda core=core: core)
        workers.run([begun.acquire, lambda to=allowed, own=begun: (to.append(os.sched_getaffinity(0)), own.release())])
        assert (allowed, os.sched_getaffinity(0)) == ([cores - {core}], cores)


def test_stacks_are_small_unless_a_kernel_needs_more(monkeypatch):
    sizes, stack_size = [], threading.stack_size
    monkeypatch.setattr(threading, "stack_size", lambda size: sizes.append(size) or stack_size(size))
    small, large = pool.shared_pool(7), pool.shared_pool(7, 5 * 2**20)
    assert pool.shared_pool(7, 300_000) is small is not large
    assert [size // 2**20 for size in sizes if size] == [2, 12]
