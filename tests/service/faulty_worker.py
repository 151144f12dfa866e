"""A real worker whose fits of the outcome misbehave as the learner's name says, and are noted
in the file given as the first argument."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

from ivstack_worker import tasks
from ivstack_worker.settings import Settings
from ivstack_worker.worker import run_worker

FAULTS = {
    "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hangs": lambda: time.sleep(600),
    "hangs in native code": lambda: ctypes.CDLL(None).system(b"sleep 20"),
    # In pieces: one huge allocation can hold the interpreter for longer than the tests' lease.
    "grows": lambda: ([bytearray(b"x") * 2**22 for _ in range(2**8)], time.sleep(600)),
    "allocates": lambda: bytearray(2**60),
    "raises": lambda: float("secret-cell"),
    "slow": lambda: time.sleep(5),
}


def faulty_step(fits, run_step=tasks.run_step):
    for fit in (fit for fit in fits if isinstance(fit, tasks.Fit)):
        if fit.nuisance.target == "y" and fit.learner.name in FAULTS:
            with Path(sys.argv[1]).open("a") as journal:
                print(f"{fit.learner.name},{fit.split}", file=journal)
            if fit.split == 0:
                FAULTS[fit.learner.name]()
    return run_step(fits)


tasks.run_step = faulty_step
run_worker(Settings(), concurrency=2)
