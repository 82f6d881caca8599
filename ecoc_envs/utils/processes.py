"""Process lifetimes: pools whose workers end with their parent, and SIGTERM as an exception."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

_POLL_SECONDS = 0.5
_THREAD_COUNT_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


class Terminated(SystemExit):
    """The process received SIGTERM. Uncaught, it exits with the shell's status for that signal."""


def create_process_pool(worker_count: int, threads_per_worker: int | None = None) -> Any:
    """Create an executor that shares no process with the user's `joblib.Parallel`.

    Args:
        worker_count: The number of processes. Each exits when this process does, even if killed.
        threads_per_worker: A limit for numerical libraries, unless the user has set one.
    """
    names = _THREAD_COUNT_VARIABLES if threads_per_worker else ()
    variables = {name: os.environ.get(name, str(threads_per_worker)) for name in names}
    return ProcessPoolExecutor(
        worker_count, initializer=_watch_parent, initargs=(os.getpid(),), env=variables
    )


@contextmanager
def raise_on_sigterm() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, unless the program has its own handler."""

    def handle_sigterm(number: int, frame: Any) -> None:
        raise Terminated(128 + number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, handle_sigterm)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _watch_parent(parent_pid: int) -> None:
    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    if os.name == "posix":  # on Windows `getppid` never changes, and may name a launcher
        threading.Thread(target=exit_when_orphaned, daemon=True).start()
