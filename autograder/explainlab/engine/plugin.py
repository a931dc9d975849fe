"""The pytest plugin that collects checks once, and runs them for one trial after another."""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cloudpickle
import pytest
import torch

from explainlab.engine.pickling import remember_submodules
from explainlab.engine.probes import ProbeRunner
from explainlab.engine.supervisor import GraderFaultError
from explainlab.engine.trial import Failure, Outcome, Trial, Verdict, fault
from explainlab.engine.workers import Workers
from explainlab.judging import CheckFailed, CheckSpec

_USED_WORKER_SECONDS = 1


class JudgePlugin:
    def __init__(
        self, trials: Iterable[Trial], answer: Callable[[Verdict], None], workers: Workers
    ) -> None:
        self._trials, self._answer, self._workers = trials, answer, workers
        self._collected: dict[Path, list[tuple[pytest.Function, CheckSpec]]] = {}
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
            self._answer(self._verdict(trial))
        return True

    def _verdict(self, trial: Trial) -> Verdict:
        if not self._workers.has_used(trial):
            return self._attempt(trial)
        # A used worker saves a fork. Only a pass counts there: a failure needs a fresh one.
        hasty = replace(trial, seconds=_USED_WORKER_SECONDS, stop_early=True, records_calls=False)
        quick = self._attempt(hasty)
        if not quick.failures or quick.has("fault"):
            return quick
        return self._attempt(trial)

    def _attempt(self, trial: Trial) -> Verdict:
        self._runner = runner = ProbeRunner(trial, self._workers)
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
        runner.close(passed=not verdict.failures)
        return verdict

    def _outcomes(self, trial: Trial) -> Iterator[Outcome]:
        checks = [
            (f"{kind}{number or ''}:{item.name}", kind == "hidden", item, spec)
            for kind, files in (("public", trial.public), ("hidden", trial.hidden))
            for number, file in enumerate(files)
            for item, spec in self._collect(file)
            if spec.exercise == trial.exercise
        ]
        if not checks:
            raise GraderFaultError(f"The exercise {trial.exercise} has no checks.")
        failure = None
        for name, hidden, item, spec in checks:
            if not (failure and failure.kind == "timeout"):
                seed = trial.seed if hidden else trial.public_seed
                failure = self._try(item, spec, f"{seed} {name}")
            yield Outcome(name, hidden, spec.weight, failure)
            if failure and trial.stop_early:
                return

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

    def _collect(self, file: Path) -> list[tuple[pytest.Function, CheckSpec]]:
        if file in self._broken:
            raise GraderFaultError(f"{file} could not be collected.")
        if file not in self._collected:
            # After a failed import pytest would hand out the half-made module, less some checks.
            self._broken.add(file)
            module = pytest.Module.from_parent(self._session, path=file)
            checks = []
            for item in module.collect():
                spec = getattr(getattr(item, "obj", None), "explainlab_check", None)
                if not isinstance(item, pytest.Function) or spec is None:
                    raise GraderFaultError(f"{item.name} in {file} is not a function with @check.")
                checks.append((item, spec))
            # A worker can import no checks, so probes travel with their code.
            for name in ("explainlab.checks", "explainlab_staff", module.obj.__name__):
                if name in sys.modules:
                    cloudpickle.register_pickle_by_value(sys.modules[name])
            self._collected[file] = checks
            self._broken.remove(file)
        return self._collected[file]


def _seed(label: str) -> int:
    return int.from_bytes(hashlib.sha256(label.encode()).digest()[:7])
