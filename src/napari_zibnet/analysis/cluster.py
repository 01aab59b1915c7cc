"""Running per-video jobs on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence

from ..errors import Failure, ZibnetError
from ..progress import ProgressCallback

_CONNECT_TIMEOUT_SECONDS = 15


def submit_cluster_jobs[Job, Shared, Result](
    run_job: Callable[[Job, Shared], Result],
    jobs: Sequence[Job],
    shared_input: Shared,
    scheduler: str,
    progress: ProgressCallback,
) -> Iterator[tuple[int, Result | Failure]]:
    """Yield (job index, result) in completion order. Dask retries the job of a lost worker up to three times."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError as error:
        raise ZibnetError("A cluster needs Dask: install napari-zibnet with its `distributed` extra.") from error
    try:
        client = Client(scheduler, set_as_default=False, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise ZibnetError(f"No Dask scheduler answers at {scheduler}.") from error
    with client:
        # Sent once, and as a task: unlike scattered data, that survives the loss of the worker holding it.
        shared_future = client.submit(lambda: shared_input, pure=False)
        futures = {client.submit(run_job, job, shared_future, pure=False): index for index, job in enumerate(jobs)}
        progress("Videos", 0, len(jobs))
        for done_count, future in enumerate(as_completed(list(futures), loop=client.loop), 1):
            job_index = futures.pop(future)
            try:
                yield job_index, future.result()
            except KilledWorker:
                yield job_index, Failure("Every worker that tried this video died; it may need more memory.")
            except Exception as error:
                yield job_index, Failure.from_exception(error)
            progress("Videos", done_count, len(jobs))
