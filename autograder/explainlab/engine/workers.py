"""Hands out workers, and keeps those that may serve again."""

import sys
from pathlib import Path

from explainlab.engine.confinement import readable_paths
from explainlab.engine.launchers import Forker, Spawner
from explainlab.engine.supervisor import Supervisor
from explainlab.engine.trial import Trial

_KEPT_WORKERS = 2


class Workers:
    """One is kept for its submission if it was spawned, or may be shared."""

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

    def has_used(self, trial: Trial) -> bool:
        """Whether a worker that has served other exercises is waiting, where a fork would do."""
        return not self._launcher.is_slow and self._key(trial) in self._kept

    def give_back(self, trial: Trial, worker: Supervisor) -> None:
        shareable = trial.may_share and worker.is_idle()
        # A whole module may have done anything to its process.
        if worker.alive and not trial.program.is_whole and (self._launcher.is_slow or shareable):
            self._kept[self._key(trial)] = worker
            if len(self._kept) > _KEPT_WORKERS:
                self._kept.pop(next(iter(self._kept))).end()
        else:
            worker.end()

    def _key(self, trial: Trial) -> object:
        program, shared = trial.program, trial.may_share or self._launcher.is_slow
        return program.submission, program.reference, program.is_whole, trial.megabytes, shared
