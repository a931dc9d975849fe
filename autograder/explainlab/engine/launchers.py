"""Starts worker processes: by forking a server on Linux, and from scratch elsewhere."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
# What Python and the numerical libraries may need in order to start.
_INHERITED = ("SYSTEMROOT", "WINDIR", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONHOME")
_INHERITED_PREFIXES = ("OPENBLAS_", "EXPLAINLAB_CONFINE")


@dataclass(frozen=True)
class Process:
    requests: IO[bytes]
    replies: IO[bytes]
    end: Callable[[], int]
    """Kills it, and returns its exit code."""


class Forker:
    is_slow = False

    def __init__(self, folder: Path, preload: Sequence[str]) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                _command("forkserver", str(theirs.fileno()), *preload),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd=folder,
                env=_environment(folder),
            )

    def launch(self, preload: Sequence[str]) -> Process:
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        try:
            pid = self._ask({"preload": list(preload)}, [their_requests, their_replies])
        finally:
            os.close(their_requests)
            os.close(their_replies)
        return Process(
            os.fdopen(requests, "wb"), os.fdopen(replies, "rb"), lambda: self._ask({"end": pid}, [])
        )

    def _ask(self, request: dict[str, object], descriptors: list[int]) -> int:
        socket.send_fds(self._control, [json.dumps(request).encode()], descriptors)
        answer = self._control.recv(64)
        if not answer:
            raise ConnectionError("The server that starts workers has stopped.")
        return int(answer)


class Spawner:
    """Keeps one worker starting in the background, since each takes seconds."""

    is_slow = True

    def __init__(self, folder: Path, preload: Sequence[str]) -> None:
        self._folder = folder
        self._spare = self._spawn(preload)

    def launch(self, preload: Sequence[str]) -> Process:
        process, self._spare = self._spare, self._spawn(preload)
        return process

    def _spawn(self, preload: Sequence[str]) -> Process:
        child = subprocess.Popen(
            _command("worker", *preload),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self._folder,
            env=_environment(self._folder),
        )
        assert child.stdin and child.stdout
        return Process(child.stdin, child.stdout, lambda: kill_tree(child))


def make_launcher(folder: Path, preload: Sequence[str]) -> Forker | Spawner:
    can_fork = sys.platform == "linux" and os.environ.get("EXPLAINLAB_WORKERS") != "spawn"
    return Forker(folder, preload) if can_fork else Spawner(folder, preload)


def kill_tree(child: "subprocess.Popen[bytes]") -> int:
    """Kill a process and its descendants, and return its exit code."""
    if child.poll() is None:
        kill_descendants(child.pid)
    child.kill()
    return child.wait()


def kill_descendants(pid: int) -> None:
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def _command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", f"explainlab.engine.{module}", *arguments]


def _environment(folder: Path) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED or name.startswith(_INHERITED_PREFIXES)
    }
    homes = dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"], str(folder))
    return {
        **inherited,
        **homes,
        **ONE_THREAD,
        "PATH": os.defpath,
        "USER": "student",
        "USERNAME": "student",
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "MPLBACKEND": "Agg",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
        "JOBLIB_MULTIPROCESSING": "0",
    }
