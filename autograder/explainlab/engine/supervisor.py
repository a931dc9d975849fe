"""Holds one worker to its limits of time and memory."""

import json
import pickle
import queue
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import psutil

from explainlab.engine.frames import OversizedError, read_frame, write_frame
from explainlab.engine.launchers import Process

_POLL = 0.05
_LARGEST_REPLY = 128 << 20
_SLACK = 256 << 20
"""Library code that is paged in counts as a worker's memory too."""
_PATIENCE = 100
"""A machine that gives a worker less than this fraction of a core is at fault."""
_FRAME = re.compile(r'File "([^"]+)", line (\d{1,7}) ')


class GraderFaultError(Exception):
    """Something went wrong that is not the student's doing."""


@dataclass
class WorkerLostError(Exception):
    reason: Literal["timeout", "memory", "ended", "garbled"]
    frames: list[tuple[str, int]]
    exit_code: int


@dataclass
class Budget:
    """Time that the student's code may compute or sleep. Waiting for a busy CPU is free."""

    seconds: float
    spent: float = 0.0


class Supervisor:
    def __init__(
        self, process: Process, folder: Path, megabytes: int, readable: Sequence[str]
    ) -> None:
        self._process = process
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._trace = self._folder / "trace"
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._inbox: queue.Queue[bytes | None] = queue.Queue(maxsize=64)
        self.alive = True
        # Threads, because a worker that stops reading or writing must not stall the judge.
        for pump in (self._write, self._read):
            threading.Thread(target=pump, daemon=True).start()
        (scratch := self._folder / "scratch").mkdir()
        self.send("settle", str(scratch), str(self._trace), megabytes, list(readable))
        greeting = json.loads(self._inbox.get(timeout=900) or '{"fault": "It ended at once."}')
        if "fault" in greeting:
            self.end()
            raise GraderFaultError(f"A worker could not start. {greeting['fault']}")
        self._watched = psutil.Process(greeting["pid"])
        self._most_memory = self._watched.memory_info().rss + (megabytes << 20) + _SLACK

    def send(self, *request: Any) -> None:
        self._outbox.put(pickle.dumps(request))

    def receive(self, budget: Budget) -> dict[str, Any]:
        """The worker's next message. If none comes within the limits, the worker is ended."""
        deadline = time.monotonic() + max(budget.seconds * _PATIENCE, 120)
        last_cpu = None
        while True:
            with suppress(queue.Empty):
                return self._parse(self._inbox.get(timeout=_POLL))
            try:
                with self._watched.oneshot():
                    cpu = sum(self._watched.cpu_times()[:4])
                    status, memory = self._watched.status(), self._watched.memory_info().rss
            except psutil.Error:
                raise self.lose("ended") from None
            if last_cpu is not None:
                # Only Linux says whether a process that makes no progress wants to.
                starved = sys.platform == "linux" and status in ("running", "disk-sleep")
                budget.spent += cpu - last_cpu or (0 if starved else _POLL)
            last_cpu = cpu
            if memory > self._most_memory:
                raise self.lose("memory")
            if budget.spent > budget.seconds:
                raise self.lose("timeout")
            if time.monotonic() > deadline:
                self.end()
                raise GraderFaultError("The machine is too busy to run the checks.")

    def lose(self, reason: Literal["timeout", "memory", "ended", "garbled"]) -> WorkerLostError:
        """End the worker, and say where it was."""
        if reason in ("timeout", "memory") and sys.platform != "win32":
            self._ask_for_line()
        with self._trace.open(encoding="utf-8", errors="replace") as trace:
            frames = [(file, int(line)) for file, line in _FRAME.findall(trace.read(1 << 15))]
        return WorkerLostError(reason, frames[::-1], self.end())

    def is_idle(self) -> bool:
        """Whether it is alive, and no thread of the student's is left running in it."""
        with suppress(psutil.Error):
            return self.alive and self._watched.num_threads() == 1
        return False

    def end(self) -> int:
        if not self.alive:
            return 0
        self.alive = False
        self._outbox.put(None)
        code = self._process.end()
        shutil.rmtree(self._folder, ignore_errors=True)
        return code

    def _ask_for_line(self) -> None:
        with suppress(psutil.Error):
            self._watched.send_signal(signal.SIGUSR1)
        size = 0
        for _ in range(40):
            time.sleep(_POLL)
            if 0 < size == self._trace.stat().st_size:
                return
            size = self._trace.stat().st_size

    def _parse(self, frame: bytes | None) -> dict[str, Any]:
        if frame is None:
            raise self.lose("ended")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(frame), dict):
                return message
        raise self.lose("garbled")

    def _write(self) -> None:
        with suppress(OSError), self._process.requests as stream:
            while (payload := self._outbox.get()) is not None:
                write_frame(stream, payload)

    def _read(self) -> None:
        with self._process.replies as stream:
            frame: bytes | None = b"."
            while frame and self.alive:
                try:
                    frame = read_frame(stream, _LARGEST_REPLY)
                except (OversizedError, OSError):
                    frame = b""
                while self.alive:
                    with suppress(queue.Full):
                        self._inbox.put(frame, timeout=1)
                        break
