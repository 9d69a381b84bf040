"""Holds threads back at random while they train, and checks that no bit changes. It needs Linux.

ThreadSanitizer runs it too, as ``python -m tests.kernels.held_back``.
"""

import contextlib
import ctypes
import os
import random
import signal
import threading
import time
import warnings

import numpy as np

import gdcore as gd
from gdcore._binding import core
from tests.kernels.shapes import bits, runs


@contextlib.contextmanager
def threads_held_back():
    """The handler of the last signal becomes `usleep`, so a thread that gets it naps for some 64 µs
    wherever it is. A burst of them is as long as a time slice."""
    libc, done, rng = ctypes.CDLL(None), threading.Event(), random.Random(0)
    libc.signal(signal.SIGRTMAX, libc.usleep)

    def hold():
        while not done.is_set():
            victim = int(rng.choice(os.listdir("/proc/self/task")))
            if victim != threading.get_native_id():
                for _ in range(rng.choice([1, 1, 1, 2, 20])):
                    libc.tgkill(os.getpid(), victim, signal.SIGRTMAX)
            if rng.random() < 0.3:  # so that teams shrink and grow again
                core.forget_stalls()
            time.sleep(3e-4)

    holder = threading.Thread(target=hold)
    holder.start()
    try:
        yield
    finally:
        done.set()
        holder.join()


def step_arrays(threads):
    x = np.ones(200_000, np.float32)
    optimizer = gd.Optimizer(x, gd.Prodigy(), clip_norm=1.0, threads=threads)
    for step in range(20):
        optimizer.step(np.sin(np.arange(len(x), dtype=np.float32) + step))
    return x.tobytes()


def main():
    warnings.simplefilter("ignore", gd.ConvergenceWarning)  # the solver is cut short
    alone = [(*run, gd.minimize(run[1], epochs=4, threads=1, **run[2])) for run in runs(np.float32)]
    stepped = step_arrays(1)
    with threads_held_back():
        for threads in (2, 5):
            for name, problem, options, expected in alone:
                result = gd.minimize(problem, epochs=4, threads=threads, **options)
                assert bits(result) == bits(expected), (name, threads)
            assert step_arrays(threads) == stepped
    print("the same bits")


if __name__ == "__main__":
    main()
