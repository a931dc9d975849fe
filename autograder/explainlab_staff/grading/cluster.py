"""Grades on a Dask cluster. Code, checks and reports all travel in messages."""

import shutil
import tempfile
import threading
import uuid
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Client, get_worker

from explainlab.engine.confinement import missing_protections
from explainlab.engine.grader import Grader
from explainlab.engine.work import Work
from explainlab.errors import ExplainlabError
from explainlab_staff.course_file import Course
from explainlab_staff.grading.fingerprints import digest, installation_digest, machine_digest
from explainlab_staff.grading.pool import LocalPool
from explainlab_staff.grading.recalling import Heard, Verdicts

_CONNECT_SECONDS, _WORKER_SECONDS = 15, 120

# On a worker: the warm graders of each run, and the folder that holds its checks.
_RUNS: dict[str, tuple[LocalPool, Path]] = {}
_LOCK = threading.Lock()


@dataclass(frozen=True)
class _Run:
    id: str
    course: Course
    checks: tuple[bytes, ...]
    private: tuple[Path, ...]
    installation: str


class ClusterPool:
    def __init__(self, course: Course, private: tuple[Path, ...], address: str) -> None:
        with Grader() as grader:
            for file in course.checks:
                grader.exercises_in(file, course.assignment)
        checks = tuple(file.read_bytes() for file in course.checks)
        self._run = _Run(uuid.uuid4().hex, course, checks, private, installation_digest())
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ExplainlabError(f"No Dask scheduler answers at {address}: {error}") from None
        try:
            self._inspect_workers(address)
        except BaseException:
            self._client.close()
            raise
        self.jobs = sum(self._client.nthreads().values())
        self._executor = self._client.get_executor(pure=False)

    def submit(self, work: Work, known: Verdicts) -> Future[Heard]:
        return self._executor.submit(_grade, self._run, work, known)

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        with suppress(OSError):
            self._client.run(_end, self._run.id, on_error="ignore")
        self._client.close()

    def _inspect_workers(self, address: str) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ExplainlabError(f"The scheduler at {address} has no workers.") from None
        answers = self._client.run(_inspect, self._run, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, Exception):
                raise ExplainlabError(f"The worker {worker} cannot grade: {answer}")
        self.unprotected = sorted({each for missing, _ in answers.values() for each in missing})
        self.machine = digest(sorted({machine for _, machine in answers.values()}))


def _inspect(run: _Run) -> tuple[list[str], str]:
    if run.installation != installation_digest():
        raise ExplainlabError("Its explainlab differs from this one. Install the same on both.")
    return missing_protections(), machine_digest()


def _grade(run: _Run, work: Work, known: Verdicts) -> Heard:
    with _LOCK:
        if run.id not in _RUNS:
            _RUNS[run.id] = _begin(run)
        pool, _ = _RUNS[run.id]
    return pool.submit(work, known).result()


def _begin(run: _Run) -> tuple[LocalPool, Path]:
    _inspect(run)  # The worker may have joined since the start.
    worker = get_worker()
    folder = Path(tempfile.mkdtemp(dir=worker.local_directory)).resolve()
    checks = tuple(folder / str(n) / file.name for n, file in enumerate(run.course.checks))
    for file, text in zip(checks, run.checks, strict=True):
        file.parent.mkdir()
        file.write_bytes(text)
    course = replace(run.course, checks=checks)
    return LocalPool(course, (*run.private, folder), worker.state.nthreads), folder


def _end(run_id: str) -> None:
    if ended := _RUNS.pop(run_id, None):
        ended[0].close()
        shutil.rmtree(ended[1], ignore_errors=True)
