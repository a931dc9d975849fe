"""Grades submissions side by side on this machine."""

import os
import queue
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import psutil

from explainlab.engine.confinement import missing_protections
from explainlab.engine.grader import Settings
from explainlab.engine.work import Work
from explainlab_staff.course_file import Course
from explainlab_staff.grading.fingerprints import check_digests, machine_digest
from explainlab_staff.grading.recalling import Heard, RecallingGrader, Verdicts

_BYTES_A_JOB = 1500 << 20


class Pool(Protocol):
    jobs: int
    unprotected: list[str]
    """What student code can do where it runs, and could not on a current Linux."""
    machine: str
    """A digest of where it runs."""

    def submit(self, work: Work, known: Verdicts) -> Future[Heard]: ...

    def close(self) -> None: ...


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, psutil.virtual_memory().available // _BYTES_A_JOB, 16))


class LocalPool:
    """Each job is a thread that waits for its own grader, whose processes do the work."""

    def __init__(self, course: Course, private: tuple[Path, ...], jobs: int) -> None:
        self.jobs, self.unprotected = jobs, missing_protections()
        self._assignment = course.assignment
        settings = Settings(
            course.seed, for_class=True, extra_checks=course.checks, private=private
        )
        self.machine = machine_digest()
        self._graders = [RecallingGrader(settings) for _ in range(jobs)]
        try:
            survey = self._graders[-1].exercises_in
            exercises = {file: survey(file, course.assignment) for file in course.checks}
        except BaseException:
            self._graders[-1].close()
            raise
        self._check_digests = check_digests(course, exercises)
        # Last in, first out: a warm grader is used before a cold one is started.
        self._idle: queue.LifoQueue[RecallingGrader] = queue.LifoQueue()
        for grader in self._graders:
            self._idle.put(grader)
        self._threads = ThreadPoolExecutor(jobs)
        self._closing = threading.Event()

    def submit(self, work: Work, known: Verdicts) -> Future[Heard]:
        return self._threads.submit(self._grade, work, known)

    def close(self) -> None:
        self._closing.set()
        try:
            self._threads.shutdown(cancel_futures=True)
        finally:
            for grader in self._graders:
                grader.close()

    def _grade(self, work: Work, known: Verdicts) -> Heard:
        grader = self._idle.get()
        try:
            grader.recall(known, self._check_digests)
            grading = grader.begin(self._assignment, work)
            for exercise in self._assignment.asked:
                if self._closing.is_set():
                    raise CancelledError
                grading.result(exercise.name)
            report = grading.report()
            is_stored = bool(known) and grader.verdicts.keys() <= grader.known.keys()
            return Heard(report, grader.verdicts, was_run=not (is_stored and report.is_final))
        finally:
            self._idle.put(grader)
