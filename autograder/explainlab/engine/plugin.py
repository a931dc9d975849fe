"""The pytest plugin that collects checks once, and runs them for one trial after another."""

import hashlib
import importlib
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from explainlab.engine.collecting import CheckFile
from explainlab.engine.file_reads import FileReads
from explainlab.engine.pickling import remember_submodules
from explainlab.engine.probes import ProbeRunner
from explainlab.engine.supervisor import GraderFaultError
from explainlab.engine.trial import Failure, Outcome, Survey, Trial, Verdict, fault
from explainlab.engine.workers import Workers
from explainlab.judging.expecting import CheckFailed, CheckSpec
from explainlab.judging.suites import Judged, Suite

_USED_WORKER_SECONDS = 1


class JudgePlugin:
    def __init__(
        self, trials: Iterable[Trial | Survey], answer: Callable[[object], None], workers: Workers
    ) -> None:
        self._trials, self._answer, self._workers = trials, answer, workers
        self._reads = FileReads(Path.cwd())
        self._collected: dict[Path, CheckFile] = {}
        self._broken: set[Path] = set()

    @pytest.fixture
    def run(self) -> ProbeRunner:
        return self._runner

    @pytest.fixture
    def rng(self) -> torch.Generator:
        return torch.Generator().manual_seed(self._rng_seed)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        """Collect nothing yet: each trial names its own files."""
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._session = session
        remember_submodules()
        for trial in self._trials:
            self._answer(self._survey(trial) if isinstance(trial, Survey) else self._verdict(trial))
        return True

    def _survey(self, survey: Survey) -> frozenset[str] | str:
        try:
            with self._reads.watching():
                return self._collect(survey.file).exercises
        except Exception as error:
            return "".join(traceback.format_exception_only(error)).strip()

    def _verdict(self, trial: Trial) -> Verdict:
        if not self._workers.has_used(trial):
            return self._attempt(trial)
        # A used worker saves a fork. Only a pass counts there: a failure needs a fresh one.
        hasty = replace(trial, seconds=_USED_WORKER_SECONDS, stop_early=True, explains=False)
        quick = self._attempt(hasty)
        if not quick.failures or quick.has("fault"):
            return quick
        return self._attempt(replace(trial, may_share=False))

    def _attempt(self, trial: Trial) -> Verdict:
        self._runner = runner = ProbeRunner(trial, self._workers)
        self._has_own_checks = False
        try:
            if trial.exercise:
                verdict = Verdict(tuple(self._outcomes(trial)), runner.slips)
            else:
                names = runner.names()
                verdict = Verdict((), runner.slips, names)
        except GraderFaultError as error:
            verdict = fault(str(error))
        except Exception:
            verdict = fault(traceback.format_exc())
        runner.close()
        if not self._has_own_checks:
            return verdict
        # The files of checks are told apart by the exercises that they have checks for.
        reads = {k: v for k, v in self._reads.digests.items() if Path(k) not in trial.extra}
        return replace(verdict, reads=reads)

    def _outcomes(self, trial: Trial) -> Iterator[Outcome]:
        public = self._collect(trial.public)
        if not (public.generators(trial.exercise) or public.tests(trial.exercise)):
            raise GraderFaultError(f"The exercise {trial.exercise} has no checks.")
        self._ending: Failure | None = None
        so_far: list[Outcome] = []
        for kind, checks in self._parts(trial, public, so_far):
            for name, weight, failure in checks:
                if failure and (failure.kind == "timeout" or failure.tag == "idle"):
                    self._ending = self._ending or failure
                so_far.append(Outcome(f"{kind}:{name}", kind != "public", weight, failure))
                yield so_far[-1]
                if failure and trial.stop_early:
                    return

    def _parts(
        self, trial: Trial, public: CheckFile, so_far: Sequence[Outcome]
    ) -> Iterator[tuple[str, Iterable[Judged]]]:
        """The checks in the order in which they are told. Each runs when it is asked for."""
        # Asked for first, so that the reference is imported while the first worker starts.
        oracle = _oracle(trial, public)
        if public.generators(trial.exercise):
            yield "public", self._examples(public.recorded(trial.exercise))
        yield "public", self._tests(public, trial.exercise, f"{trial.public_seed} public")
        yield "public", self._guard(so_far)
        # The hidden checks repeat the public situations. And a course's own networks may change
        # themselves in ways that the guard would hold against the student.
        self._runner.guards = False
        if oracle:
            yield "hidden", self._examples(oracle)
        if trial.hidden:
            hidden = self._collect(trial.hidden)
            yield "hidden", self._tests(hidden, trial.exercise, f"{trial.seed} hidden")
        for number, file in enumerate(trial.extra, start=1):
            with self._reads.watching():
                kind, own = f"hidden{number}", self._collect(file)
                self._has_own_checks |= trial.exercise in own.exercises
                if oracle := _oracle(trial, own):
                    yield kind, self._examples(oracle)
                yield kind, self._tests(own, trial.exercise, f"{trial.seed} {kind}")

    def _examples(self, suite: Suite) -> Iterable[Judged]:
        if self._ending:
            return [(name, weight, self._ending) for name, weight in suite.weights.items()]
        self._runner.begin_check(0)
        return suite.outcomes(self._runner)

    def _tests(self, file: CheckFile, exercise: str, label: str) -> Iterator[Judged]:
        for item, spec in file.tests(exercise):
            failure = self._ending or self._try(item, spec, f"{label}:{item.name}")
            yield item.name, spec.weight, failure

    def _guard(self, so_far: Sequence[Outcome]) -> Iterator[Judged]:
        """One check for each kind of leftover, or a single one if there is none."""
        if not self._runner.guards:
            return
        found: list[Failure | None] = [*self._runner.leftovers.values()]
        if not found and (self._ending or all(each.failure for each in so_far if each.weight)):
            # Code that does nothing leaves nothing behind, and has earned nothing by that.
            found = [self._ending or so_far[0].failure]
        for number, failure in enumerate(found or [None], start=1):
            yield "guard" + f" {number}" * (number > 1), 1 / max(len(found), 1), failure

    def _try(self, item: pytest.Function, spec: CheckSpec, label: str) -> Failure | None:
        first, spent = None, self._runner.budget.spent
        for attempt in range(spec.tries):
            self._runner.budget.spent = spent
            failure = self._run(item, f"{label} {attempt}")
            if failure is None or failure.kind != "wrong":
                return failure
            first = first or failure
        return first

    def _run(self, item: pytest.Function, label: str) -> Failure | None:
        # Hashed apart, so that the seed a worker gets says nothing about the judge's data.
        self._rng_seed = _seed(f"rng {label}")
        self._runner.begin_check(_seed(f"worker {label}"))
        torch.default_generator.manual_seed(_seed(f"judge {label}"))
        item._initrequest()  # pytest has no public way to make a test's fixtures afresh.
        try:
            try:
                item.ihook.pytest_runtest_setup(item=item)
                item.runtest()
            finally:
                item.ihook.pytest_runtest_teardown(item=item, nextitem=None)
        except CheckFailed as failed:
            return self._runner.explained(failed.failure, failed.compared)
        except (AssertionError, pytest.fail.Exception) as error:
            problem = "The result is not what the docstring asks for."
            return self._runner.explained(Failure("wrong", problem, error=str(error)[:1500]))
        except GraderFaultError:
            raise
        except (OSError, MemoryError, pytest.skip.Exception):
            return Failure("fault", error=traceback.format_exc())
        except Exception:
            failure = Failure(
                "unusable",
                "The check could not use what your code returned.",
                "Compare its type and shape with the docstring.",
                error=traceback.format_exc(limit=-3),
            )
            return self._runner.explained(failure)
        return None

    def _collect(self, file: Path) -> CheckFile:
        if file in self._broken:
            raise GraderFaultError(f"{file} could not be collected.")
        if file not in self._collected:
            # After a failed import pytest would hand out the half-made module, less some checks.
            self._broken.add(file)
            self._collected[file] = CheckFile(pytest.Module.from_parent(self._session, path=file))
            self._broken.remove(file)
        return self._collected[file]


def _oracle(trial: Trial, file: CheckFile) -> Suite | None:
    if not (trial.oracle and (generators := file.generators(trial.exercise))):
        return None
    return importlib.import_module(trial.oracle).suite(trial.program.main, generators, trial.seed)


def _seed(label: str) -> int:
    return int.from_bytes(hashlib.sha256(label.encode()).digest()[:7])
