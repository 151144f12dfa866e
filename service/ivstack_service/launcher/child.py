"""A child process that is restarted when it dies, and dies with its parent."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from billiard.util import set_pdeathsig

from ivstack_worker.logs import log

PAUSE = 1.0
"""The least time between two starts, so that a child that cannot start does not spin."""


class Child:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        env: Mapping[str, str],
        files: Sequence[int],
        logs: int,
    ) -> None:
        self.name = name
        linux = sys.platform == "linux"
        self._spawn = partial(
            subprocess.Popen,
            command,
            env=env,
            pass_fds=files,
            stdin=subprocess.DEVNULL,
            stdout=logs,
            stderr=logs,
            umask=0o077,
            process_group=0,  # Ctrl-C reaches only the launcher, which stops children in order.
            preexec_fn=partial(set_pdeathsig, signal.SIGKILL) if linux else None,
        )
        self.process, self._started = self._spawn(), time.monotonic()

    def restart_if_dead(self) -> None:
        if self.process.poll() is not None and time.monotonic() > self._started + PAUSE:
            log.warning("restarting", process=self.name, exit_code=self.process.returncode)
            self._kill_group()
            self.process, self._started = self._spawn(), time.monotonic()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self._kill_group()
        self.process.wait()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
