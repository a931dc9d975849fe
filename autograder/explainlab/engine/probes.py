"""Runs one trial's probes in a worker, and turns whatever goes wrong there into a diagnosis."""

import builtins
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from explainlab.engine import wire
from explainlab.engine.confinement import readable_paths
from explainlab.engine.launchers import Forker, Spawner
from explainlab.engine.pickling import dump_probe
from explainlab.engine.supervisor import Budget, GraderFaultError, Supervisor, WorkerLostError
from explainlab.engine.trial import Failure, Trial
from explainlab.judging import CheckFailed

_STATEMENT_SECONDS = 3
_IMPORT_SECONDS = 60
_MOST_STALLS = 8
_KEPT_WORKERS = 2


class Workers:
    """Hands out workers. One is kept for its submission if it was spawned, or may be shared."""

    def __init__(self, launcher: Forker | Spawner, folder: Path) -> None:
        self._launcher, self._folder = launcher, folder
        self._kept: dict[object, Supervisor] = {}

    def take(self, trial: Trial) -> Supervisor:
        if kept := self._kept.pop(self._key(trial), None):
            return kept
        # What the checks import from the kit, their probes will ask for.
        kit = sorted(name for name in sys.modules if name.startswith("explainlab_kit."))
        process = self._launcher.launch([*trial.preload, *kit])
        return Supervisor(process, self._folder, trial.megabytes, readable_paths(trial.private))

    def has_shortcut(self, trial: Trial) -> bool:
        return not self._launcher.is_slow and self._key(trial) in self._kept

    def give_back(self, trial: Trial, worker: Supervisor, passed: bool) -> None:
        shareable = trial.may_share and passed and worker.is_idle()
        if worker.alive and (self._launcher.is_slow or shareable):
            self._kept[self._key(trial)] = worker
            if len(self._kept) > _KEPT_WORKERS:
                self._kept.pop(next(iter(self._kept))).end()
        else:
            worker.end()

    def _key(self, trial: Trial) -> object:
        shared = trial.may_share or self._launcher.is_slow
        return trial.program.submission, trial.program.reference, trial.megabytes, shared


class ProbeRunner:
    """What a check receives as `run`."""

    def __init__(self, trial: Trial, workers: Workers) -> None:
        self.budget = Budget(trial.seconds)
        self.seed = 0
        self.output = ""
        self.notes: list[str] = []
        self.skip = set(trial.skip)
        self._trial, self._workers = trial, workers
        self._worker: Supervisor | None = None
        self._steps = {(s.file, s.line): s for module in trial.program.own for s in module.steps}
        self._files = {file for file, _ in self._steps}

    def __call__(self, probe: Callable[..., Any], on_error: str = "") -> Any:
        parameters = list(inspect.signature(probe).parameters.values())[1:]
        others = [each.name for each in parameters if each.default is inspect.Parameter.empty]
        try:
            pickled = dump_probe(probe)
        except Exception as error:
            raise GraderFaultError(f"A probe cannot be sent to a worker: {error!r}") from error
        worker = self._ready_worker()
        worker.send("probe", pickled, others, self.seed)
        try:
            reply = worker.receive(self.budget)
            try:
                self.output = self.output or str(reply["output"])[:2100]
                if "error" not in reply:
                    return wire.decode(reply["value"])
                failure = self._raised(on_error, **reply["error"])
            except Exception:
                raise worker.lose("garbled") from None
        except WorkerLostError as lost:
            failure = self._lost(lost)
        if failure.kind == "crashed":
            worker.end()
        raise CheckFailed(replace(failure, output=self.output))

    def close(self, passed: bool) -> None:
        if self._worker:
            self._workers.give_back(self._trial, self._worker, passed)

    def _ready_worker(self) -> Supervisor:
        """A worker with the program loaded, less the statements that stall or kill one."""
        while not (self._worker and self._worker.alive):
            if len(self.skip) > _MOST_STALLS:
                self.skip.update(key for key, step in self._steps.items() if not step.protects)
            try:
                self._worker = self._workers.take(self._trial)
            except Exception as error:
                raise GraderFaultError("No worker could be started.") from error
            self._load(self._worker)
        return self._worker

    def _load(self, worker: Supervisor) -> None:
        worker.send("load", self._trial.program, frozenset(self.skip))
        current = None
        try:
            if "fault" in (reply := worker.receive(Budget(_IMPORT_SECONDS))):
                raise GraderFaultError(f"The reference could not be loaded. {reply['fault']}")
            budget = Budget(_IMPORT_SECONDS)
            for _ in range(4 * len(self._steps) + 1):
                if "loaded" in (reply := worker.receive(budget)):
                    return
                step = next((s for k, s in self._steps.items() if reply.get("step") == [*k]), None)
                if step is None or (step.file, step.line) in self.skip:
                    break
                current = step
                budget = Budget(_IMPORT_SECONDS if step.imports else _STATEMENT_SECONDS)
                if "raised" in reply:
                    self._note(step.file, step.line, f"raised {_exception_name(reply['raised'])}")
            raise worker.lose("garbled")
        except WorkerLostError as lost:
            if current is None:
                raise GraderFaultError(
                    f"A worker was lost before it ran any code: {lost}"
                ) from None
            self.skip.add((current.file, current.line))
            what = {"timeout": "took too long", "memory": "used too much memory"}
            self._note(current.file, current.line, what.get(lost.reason, "ended the process"))

    def _note(self, file: str, line: int, what: str) -> None:
        self.notes.append(
            f"{file}, line {line}: this top-level statement {what}, and was left out."
        )

    def _raised(self, on_error: str, type: str, text: str, frames: list[Any]) -> Failure:
        own, name = self._own_frames(frames), _exception_name(type)
        if name == "MemoryError" or "can't allocate memory" in text:
            return self._out_of_memory(own)
        if name == "SystemExit":
            problem, advice = "Your code called exit().", "Return a value instead."
        elif name == "NotImplementedError" and own:
            problem = "Your code raised NotImplementedError."
            advice = "Part of a stub is still there. Replace each `raise NotImplementedError`."
        elif on_error:
            problem, advice = on_error, ""
        elif own:
            problem, advice = f"Your code raised {name}.", ""
        else:
            problem = f"Calling your code, or using what it returned, raised {name}."
            advice = "Compare its parameters and its result with the template and the docstring."
        return Failure("raised", problem, advice, frames=own, error=str(text)[:1500])

    def _lost(self, lost: WorkerLostError) -> Failure:
        frames = self._own_frames(lost.frames)
        if lost.reason == "timeout":
            return Failure(
                "timeout",
                f"Your code ran for more than {self._trial.seconds:g} seconds.",
                "Look for a loop that never ends, or for a loop over rows that one batched call "
                "could replace, also in the functions that this one calls.",
                frames=frames,
            )
        if lost.reason == "memory":
            return self._out_of_memory(frames)
        if lost.reason == "garbled":
            return Failure("crashed", "Your code's result was too large, or could not be read.")
        return Failure(
            "crashed",
            "Your code ended the process that it ran in.",
            "That happens after os._exit() or a crash inside a library.",
            frames=frames,
            error=f"exit code {lost.exit_code}",
            killed=lost.exit_code == -9,
        )

    def _out_of_memory(self, frames: tuple[tuple[str, int], ...]) -> Failure:
        return Failure(
            "crashed",
            f"Your code needed more than {self._trial.megabytes} MB of memory.",
            "Look for a list that grows without end, or for shapes that broadcast by accident.",
            frames=frames,
        )

    def _own_frames(self, frames: Iterable[Any]) -> tuple[tuple[str, int], ...]:
        own = [(file, int(line or 0)) for file, line in frames if file in self._files]
        return tuple(dict.fromkeys(own))[-6:]


def _exception_name(name: object) -> str:
    """A built-in exception's name. Any other text could carry secrets out of a worker."""
    kind = getattr(builtins, str(name), None)
    return str(name) if isinstance(kind, type) and issubclass(kind, BaseException) else "an error"
