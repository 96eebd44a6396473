import sys
import threading

import pytest
import torch

from vecrl.compute import openmp, pool, threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="torch has GNU's OpenMP only there")


@pytest.fixture(autouse=True)
def borrowed(monkeypatch):
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    torch.set_num_threads(2)
    with openmp.borrowed():
        yield
    torch.set_num_threads(1)


def test_jobs_run_at_once_on_the_caller_and_torchs_other_thread():
    both_there, names = threading.Barrier(2, timeout=60), []
    pool.Pool(2).run([lambda: (both_there.wait(), names.append(threading.current_thread().name))] * 2)
    assert len(set(names)) == 2
    assert "vecrl" not in names


def test_torch_can_be_kept_to_one_thread_while_kernels_keep_theirs_and_their_own_pool():
    both_there, names = threading.Barrier(2, timeout=60), []
    with threads.torch_on_one_thread(), threads.torch_on_one_thread():
        assert (torch.get_num_threads(), threads.kernel_threads()) == (1, 2)
        pool.Pool(2).run([lambda: (both_there.wait(), names.append(threading.current_thread().name))] * 2)
    assert "vecrl" in names
    assert (torch.get_num_threads(), openmp.is_borrowed.get()) == (2, True)


def test_more_jobs_than_threads_each_run_once():
    done = []
    pool.Pool(5).run([lambda index=index: done.append(index) for index in range(5)])
    assert sorted(done) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("kind", "order"), [(IndexError, 1), (IndexError, -1), (KeyboardInterrupt, 1)])
def test_an_error_or_an_interrupt_reaches_the_caller_once_the_other_job_has_ended(kind, order):
    done = []

    def fail():
        raise kind

    with pytest.raises(kind):
        pool.Pool(2).run([fail, lambda: done.append(True)][::order])
    assert done == [True]
