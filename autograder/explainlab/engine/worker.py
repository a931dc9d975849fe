"""The worker: loads a student's program, and runs probes beside it.

Nothing that it says is trusted. It hears pickles and answers in JSON.
"""

import builtins
import faulthandler
import importlib
import json
import linecache
import marshal
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any, NoReturn

from explainlab.engine import confinement, wire
from explainlab.engine.frames import read_frame, take_standard_streams, write_frame
from explainlab.engine.process_state import ProcessState
from explainlab.engine.trial import Module, Program, Step
from explainlab.namespace import Namespace


def preload(modules: Iterable[str]) -> None:
    for name in ["explainlab.engine.pickling", *modules]:
        # Whatever needs a module that is missing will say so itself.
        with suppress(Exception):
            importlib.import_module(name)
    _snapshot(len(sys.modules))


@lru_cache(maxsize=1)
def _snapshot(modules_loaded: int) -> ProcessState:
    """Taken again only after an import, so that forked workers find it ready."""
    return ProcessState()


def serve(requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    try:
        worker = _Worker(replies)
        while (frame := read_frame(requests)) is not None:
            action, *arguments = pickle.loads(frame)
            getattr(worker, action)(*arguments)
    finally:
        os._exit(0)


class _Worker:
    def __init__(self, replies: IO[bytes]) -> None:
        self._replies = replies
        self._state = _snapshot(len(sys.modules))
        self._own = self._reference = Namespace("explainlab_student", {})
        self._running: list[Step] = []

    def settle(self, scratch: str, trace: str, megabytes: int, readable: list[str]) -> None:
        """Move into a scratch folder and accept its limits, before any student code arrives."""
        try:
            self._scratch = scratch
            os.environ.update(dict.fromkeys(["HOME", "TMPDIR", "TEMP", "TMP"], scratch))
            if tempfile := sys.modules.get("tempfile"):
                vars(tempfile)["tempdir"] = scratch
            self._trace = Path(trace).open("ab")  # noqa: SIM115
            _report_stalls(self._trace)
            confinement.confine(scratch, megabytes, readable)
        except Exception:
            self._send(fault=traceback.format_exc())
        else:
            self._send(pid=os.getpid())

    def load(self, program: Program, skip: frozenset[tuple[str, int]]) -> None:
        if self._own.modules:
            self._own.forget()
            self._reference.forget()
            self._state.restore_libraries()
        self._state.reset(self._scratch, 0)
        self._program, self._skip = program, skip
        self._own, self._reference = (
            Namespace(prefix, {module.name: partial(fill, module) for module in modules})
            for prefix, fill, modules in [
                ("explainlab_student", self._fill_own, program.own),
                ("explainlab_borrowed", self._fill_reference, program.reference),
            ]
        )
        try:
            for module in program.reference:
                self._reference.load(module.name)
        except Exception:
            self._send(fault=traceback.format_exc())
            return
        self._send(trusted=True)
        for module in program.own:
            self._own.load(module.name)
        if any(not step.protects for module in program.own for step in module.steps):
            self._state.restore_libraries()
        self._send(loaded=True)

    def probe(self, pickled: bytes, others: list[str], seed: int) -> None:
        self._state.reset(self._scratch, seed)
        try:
            probe = pickle.loads(pickled)
            modules = [self._own.load(name) for name in [self._program.main, *others]]
            self._state.reset(self._scratch, seed)
            self._send(value=wire.encode(probe(*modules)), output=self._state.printed())
        except BaseException as error:
            description = _describe(error)
        else:
            return
        # By now the traceback has let go of whatever filled the memory.
        self._send(error=description, output=self._state.printed())

    def _fill_reference(self, module: Module, target: ModuleType) -> None:
        for step in module.steps:
            exec(marshal.loads(step.code), vars(target))

    def _fill_own(self, module: Module, target: ModuleType) -> None:
        names = vars(target)
        file = module.name.replace(".", "/") + ".py"
        names["__file__"] = str(Path(self._scratch, file))
        linecache.cache[file] = (len(module.source), None, module.source.splitlines(True), file)
        borrowed = {}
        if module.borrowed:
            lender = vars(self._reference.load(module.name))
            names.update({name: item for name, item in lender.items() if name[:2] != "__"})
            borrowed = {name: lender[name] for name in module.borrowed}
        protected: dict[str, Any] = {}
        for step in module.steps:
            if (step.file, step.line) not in self._skip:
                self._run(step, names)
            protected |= {name: names[name] for name in step.protects if name in names}
            names.update({n: was for n, was in protected.items() if _is_spoilt(was, names.get(n))})
            names.update(borrowed)

    def _run(self, step: Step, names: dict[str, Any]) -> None:
        self._running.append(step)
        self._send(step=[step.file, step.line])
        try:
            exec(marshal.loads(step.code), names)
        except BaseException as error:
            self._send(step=[step.file, step.line], raised=_describe(error)["type"])
        self._running.pop()
        if self._running:
            self._send(step=[self._running[-1].file, self._running[-1].line])

    def _send(self, **message: Any) -> None:
        write_frame(self._replies, json.dumps(message).encode())


def _is_spoilt(was: Any, now: Any) -> bool:
    """Whether a name lost its code, as after `loss = loss(...)`, but not `Config = Config()`."""
    was_code = callable(was) or isinstance(was, ModuleType)
    return was_code and not callable(now) and type(now) is not was


def _describe(error: BaseException) -> dict[str, Any]:
    known = next(kind for kind in type(error).__mro__ if kind.__module__ == builtins.__name__)
    frames = traceback.walk_tb(error.__traceback__)
    return {
        "type": known.__name__,
        "text": traceback.format_exception_only(error)[-1].strip()[:1500],
        "frames": [[frame.f_code.co_filename, line] for frame, line in frames][-60:],
    }


def _report_stalls(trace: IO[bytes]) -> None:
    """Leave the current line in `trace` on a crash, and when the time is up."""
    faulthandler.enable(trace, all_threads=False)
    if sys.platform != "win32":
        faulthandler.register(signal.SIGUSR1, trace, all_threads=False)
        return

    def sample() -> None:
        while True:
            time.sleep(1)
            trace.truncate(0)
            faulthandler.dump_traceback(trace)

    threading.Thread(target=sample, daemon=True).start()


if __name__ == "__main__":
    _streams = take_standard_streams()
    preload(sys.argv[1:])
    serve(*_streams)
