"""Worker processes, on this machine or on a Dask cluster."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import joblib

from ecoc_envs.utils.processes import create_process_pool
from ecoc_envs.utils.validation import InvalidTypeError, validate_integer

MAX_WORKERS, DEFAULT_WORKERS = 1024, 16

_TASK_LOCK = threading.Lock()


class Workers:
    """A private pool of `count` processes of this machine. They start when first needed."""

    def __init__(self, count: int | None):
        if count is None:
            count = min(joblib.cpu_count(), DEFAULT_WORKERS)
        self.count = validate_integer("workers", count, 1, MAX_WORKERS)
        self._pool: Any = None

    def __str__(self) -> str:
        return f"workers: {self.count}"

    def run_calls(self, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Return the result of each `(function, *arguments)` in `calls`."""
        if multiprocessing.current_process().daemon:  # as in a Dask worker; it may have no children
            return [_run_task(*call) for call in calls]
        if self._pool is None:
            self._pool = create_process_pool(self.count, max(1, joblib.cpu_count() // self.count))
        futures = [self._pool.submit(_run_task, *call) for call in calls]
        return [future.result() for future in futures]

    def map_items(self, task: Callable[..., list[Any]], items: Sequence[Any], *shared: Any) -> Any:
        """Return one result for each item, from `task(some_items, *shared)` in each worker."""
        task_count = min(self.count, len(items))
        results: list[Any] = [None] * len(items)
        parts = self.run_calls(
            [(task, items[first::task_count], *shared) for first in range(task_count)]
        )
        for first, part in enumerate(parts):
            results[first::task_count] = part
        return results

    def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)

    @contextmanager
    def close_on_error(self) -> Iterator[None]:
        """Return a context that calls `close` if its body raises."""
        try:
            yield
        except BaseException:
            self.close()
            raise


class Cluster(Workers):
    """The workers of a Dask cluster. Calls are self-contained, so it can repeat a lost one.

    Args:
        cluster: A scheduler's address, or Dask's `Client` or cluster.
        count: The number of calls that share a task's items. None is the cluster's worker count.
        connect_timeout: The seconds that the cluster has to respond, and then to show a worker.
        restart_timeout: The seconds that it has to replace its last worker.
    """

    def __init__(
        self,
        cluster: Any,
        count: int | None,
        connect_timeout: float = 5,
        restart_timeout: float = 20,
    ):
        try:
            import distributed
        except ImportError:
            raise ImportError(
                'a cluster needs Dask: in a clone of ecoc-envs, run pip install ".[cluster]"'
            ) from None
        if not (isinstance(cluster, str | distributed.Client) or hasattr(cluster, "get_client")):
            raise InvalidTypeError(
                f"cluster must be an address, or Dask's Client or cluster, not {cluster!r}"
            )
        self._cluster, self._restart_timeout = cluster, restart_timeout
        self._connect = partial(distributed.Client, timeout=connect_timeout, set_as_default=False)
        self._client = cluster if isinstance(cluster, distributed.Client) else None
        with self.close_on_error():
            available = len(self._wait_for_worker(connect_timeout).nthreads())
            super().__init__(min(available, MAX_WORKERS) if count is None else count)

    def __str__(self) -> str:
        return f"Dask {super().__str__()}"

    def run_calls(self, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        import distributed

        client = self._wait_for_worker(self._restart_timeout)
        # Arguments travel inside the call. Dask would keep any others on one worker, and lose them
        # with it.
        futures = [client.submit(partial(_run_task, *call), pure=False) for call in calls]
        try:
            while True:
                with suppress(TimeoutError):
                    with client.as_current():
                        distributed.wait(futures, timeout=1)
                    # `gather` would block forever for a result that was lost with the last worker.
                    return [future.result(timeout=self._restart_timeout) for future in futures]
                if failed := [future for future in futures if future.status == "error"]:
                    raise failed[0].exception()
                self._wait_for_worker(self._restart_timeout)
        except distributed.KilledWorker as error:
            raise RuntimeError(
                "a task killed every Dask worker that ran it; check whether the environment "
                f"crashes its process or runs out of memory ({error})"
            ) from None
        finally:
            for future in futures:
                future.release()

    def close(self) -> None:
        """Close the client, unless the user passed it. The cluster keeps running."""
        if self._client is not None and self._client is not self._cluster:
            self._client.close()
            self._client = None

    def _wait_for_worker(self, timeout: float) -> Any:
        """Return a connected client, once the cluster has a worker."""
        try:
            self._client = self._client or self._connect(self._cluster)
            if self._client.status != "running":
                raise OSError("its client is closed")
            self._client.wait_for_workers(1, timeout)
        except (OSError, RuntimeError) as error:
            raise ConnectionError(
                f"no Dask worker answers at {self._cluster} ({error}); start `dask scheduler`, and "
                "`dask worker ADDRESS` on each machine"
            ) from None
        return self._client


def _run_task(function: Callable[..., Any], *arguments: Any) -> Any:
    # A Dask worker's threads would share its copies of the environment, and its generators.
    with _TASK_LOCK:
        try:
            return function(*arguments)
        except SystemExit as error:  # raised again in the parent, it would end it without an error
            raise RuntimeError(
                f"the environment raised SystemExit({error.code!r}) in a worker"
            ) from error
