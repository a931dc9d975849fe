"""Pickles a probe, with its code and whatever it mentions, for the trip to a worker."""

import io
from types import CodeType
from typing import Any

import cloudpickle
import torch


def dump_probe(probe: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(probe)
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Torch would write a whole archive for each tensor, which takes longer than most checks.
        if isinstance(value, torch.TypedStorage):
            raw = torch.empty(0, dtype=torch.uint8).set_(value._untyped_storage)
            return _storage, (raw.numpy().tobytes(), value.dtype)
        return super().reducer_override(value)


def _storage(raw: bytes, dtype: torch.dtype) -> torch.TypedStorage:
    data = torch.frombuffer(bytearray(raw), dtype=torch.uint8).clone() if raw else torch.empty(0)
    return torch.TypedStorage(wrap_storage=data.untyped_storage(), dtype=dtype, _internal=True)


def remember_submodules() -> None:
    """Have cloudpickle search `sys.modules` once for each probe, not each time that it is sent."""
    search = getattr(cloudpickle.cloudpickle, "_find_imported_submodules", None)
    found: dict[CodeType, Any] = {}

    def search_once(code: CodeType, dependencies: Any) -> Any:
        if search and code not in found:
            found[code] = search(code, dependencies)
        return found[code]

    if search:
        cloudpickle.cloudpickle._find_imported_submodules = search_once
