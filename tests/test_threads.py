"""A fit holds BLAS at one thread, and leaves the user's own limits working, from any thread."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401 (loads SciPy's BLAS before any count is read)
from sklearn.model_selection import cross_val_score
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

import gdcore as gd
from gdcore import _threads
from gdcore._threads import one_blas_thread
from gdcore.estimators import GDClassifier

BLAS = ThreadpoolController().select(user_api="blas")


def counts():
    return {library["num_threads"] for library in BLAS.info()}


needs_blas_threads = pytest.mark.skipif(min(counts(), default=1) < 2, reason="BLAS has one thread")


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def counts_while_held():
    with one_blas_thread:
        return counts()


@pytest.fixture
def table(rng):
    X = rng.normal(size=(1500, 200))
    return X, X[:, 0] > rng.logistic(size=len(X))


def newton(X, y):
    return gd.minimize(gd.Linear(X, y, "logistic", l2=0.01), optimizer=gd.Newton()).x.tobytes()


@needs_blas_threads
def test_after_a_fit_another_thread_can_limit_blas(table):
    def counts_under_a_limit():
        with BLAS.limit(limits=1):
            return counts()

    before = counts()
    newton(*table)
    assert in_thread(counts_under_a_limit) == {1}
    assert counts() == before


@needs_blas_threads
def test_a_worker_thread_gets_the_same_bits_while_the_main_thread_controls_blas(table):
    with BLAS.limit(limits=2):
        assert in_thread(counts_while_held) == {1}
        assert in_thread(lambda: newton(*table)) == newton(*table)
        assert counts() == {2}


@needs_blas_threads
def test_the_hold_lasts_until_the_last_thread_leaves():
    before = counts()
    with ThreadPoolExecutor(1) as other:
        with one_blas_thread:
            other.submit(one_blas_thread.__enter__).result()
        held = other.submit(counts).result()
        other.submit(one_blas_thread.__exit__).result()
    assert (held, counts()) == ({1}, before)


@needs_blas_threads
def test_a_limit_that_ends_during_a_fit_is_not_brought_back():
    before = counts()
    with ThreadPoolExecutor(1) as other:
        with BLAS.limit(limits=1):
            other.submit(one_blas_thread.__enter__).result()
        other.submit(one_blas_thread.__exit__).result()
    assert counts() == before


@needs_blas_threads
def test_threaded_cross_validation_has_the_serial_scores_and_leaves_blas_as_it_was(table):
    def scores():
        model = GDClassifier(optimizer=gd.Newton())
        return cross_val_score(model, *table, cv=2, scoring="neg_log_loss").tobytes()

    before = counts()
    threaded = Parallel(3, backend="threading")(delayed(scores)() for _ in range(3))
    assert counts() == before
    assert set(threaded) == {scores()}


@needs_blas_threads
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_another_threads_fit_has_all_its_blas_threads():
    before = counts()
    with ThreadPoolExecutor(1) as other:
        other.submit(one_blas_thread.__enter__).result()
        with warnings.catch_warnings(action="ignore"):  # of a fork beside other threads
            child = os.fork()
        if not child:
            os._exit((counts(), counts_while_held(), counts()) != (before, {1}, before))
        other.submit(one_blas_thread.__exit__).result()
    assert os.waitpid(child, 0)[1] == 0


def test_a_blas_with_a_count_for_each_thread_is_held_and_restored_in_each(monkeypatch):
    class LikeMkl(threading.local):
        threads = 4

    blas = LikeMkl()
    library = _threads._Blas(
        lambda: blas.threads, lambda threads: setattr(blas, "threads", threads), per_thread=True
    )
    monkeypatch.setattr(_threads, "_libraries", lambda with_scipy: [library])

    def during_and_after():
        with one_blas_thread:
            during = blas.threads
        return during, blas.threads

    with one_blas_thread:
        assert in_thread(during_and_after) == (1, 4)
        assert during_and_after() == (1, 1)
    assert blas.threads == 4
