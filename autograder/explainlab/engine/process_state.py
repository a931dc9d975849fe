"""Puts a worker's process-wide settings back, so that no call depends on an earlier one."""

import builtins
import io
import math
import os
import random
import sys
import warnings
from typing import Any

import numpy as np
import torch
import torch.utils.data

_KEPT_BYTES = 2000


class _Sink(io.RawIOBase):
    """Keeps the start of what is printed."""

    def __init__(self) -> None:
        self.kept = bytearray()
        self.cut = False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def write(self, data: Any) -> int:
        room = _KEPT_BYTES - len(self.kept)
        self.kept += data[:room]
        self.cut |= len(data) > room
        return len(data)


class ProcessState:
    """A snapshot, taken before any student code has run."""

    def __init__(self) -> None:
        libraries = (builtins, math, random, np, torch, torch.nn, torch.nn.functional)
        self._libraries = [(vars(library), dict(vars(library))) for library in libraries]
        self._recursion_limit = sys.getrecursionlimit()
        self._sink = _Sink()
        # A worker cannot start processes, and a loader gives the same batches without them.
        single = torch.utils.data.dataloader._SingleProcessDataLoaderIter
        torch.utils.data.DataLoader._get_iterator = _without_processes(single)  # type: ignore[method-assign]

    def restore_libraries(self) -> None:
        for live, saved in self._libraries:
            live.update(saved)
        hooks = torch.nn.modules.module
        hooks._global_forward_hooks.clear()
        hooks._global_forward_pre_hooks.clear()

    def reset(self, folder: str, seed: int) -> None:
        os.chdir(folder)
        sys.setrecursionlimit(self._recursion_limit)
        warnings.simplefilter("ignore")
        torch.set_grad_enabled(True)
        torch.set_default_dtype(torch.float32)
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        # numpy's unseeded generators take their entropy from here.
        random._urandom = random.Random(seed).randbytes  # type: ignore[attr-defined]
        self._sink = _Sink()
        sys.stdin = io.StringIO()
        sys.stdout = sys.stderr = io.TextIOWrapper(
            self._sink,
            encoding="utf-8",
            errors="replace",
            write_through=True,
        )

    def printed(self) -> str:
        text = self._sink.kept.decode("utf-8", "replace")
        return text + "\n[cut short]" * self._sink.cut


def _without_processes(iterator: type) -> Any:
    def get_iterator(loader: Any) -> Any:
        loader.num_workers = 0
        return iterator(loader)

    return get_iterator
