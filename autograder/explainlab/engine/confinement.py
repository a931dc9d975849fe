"""What a worker may touch. docs/trust.md gives the model and its limits."""

import ctypes
import os
import signal
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from explainlab.engine import landlock, seccomp

if sys.platform != "win32":
    import resource

_SYSTEM = [
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store"),
    *("/usr/share/zoneinfo", "/etc/localtime", "/etc/ld.so.cache", "/dev/urandom"),
    *("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu", "/sys/fs/cgroup"),
]
LARGEST_FILE = 64 << 20
_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38


def missing_protections() -> list[str]:
    """What student code can do on this machine that it cannot do on a current Linux."""
    missing = []
    if not _has_landlock():
        missing.append("read and write every file that you can, hidden checks included")
    if not _has_seccomp():
        missing.append("use the network, signal other processes and leave processes behind")
    return missing


def shortage(megabytes: int) -> str:
    """How this process's own limits fall short of what an exercise may use, if they do."""
    if sys.platform != "linux":
        return ""
    for limit, flag, needed in [
        (resource.RLIMIT_AS, "-v", _memory(0) + (megabytes << 20)),
        (resource.RLIMIT_DATA, "-d", _memory(5) + (megabytes << 20)),
        (resource.RLIMIT_FSIZE, "-f", LARGEST_FILE),
    ]:
        if 0 <= (most := resource.getrlimit(limit)[0]) < needed:
            return f"`ulimit {flag}` allows {most >> 20} MB, and a worker needs {needed >> 20} MB."
    return ""


def confine(scratch: str, megabytes: int, readable: Sequence[str]) -> None:
    """Restrict this process for good. It must have one thread."""
    if sys.platform == "win32":
        return
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: LARGEST_FILE}
    if sys.platform == "linux":
        limits[resource.RLIMIT_DATA] = _memory(5) + (megabytes << 20)
        for option, value in [(_PR_SET_PDEATHSIG, signal.SIGKILL), (_PR_SET_NO_NEW_PRIVS, 1)]:
            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    for limit, most in limits.items():
        # This fails only if the limit is lower already.
        with suppress(ValueError):
            resource.setrlimit(limit, (most, most))
    if _has_landlock():
        rules = [(path, landlock.LIST if path[-1] == "/" else landlock.READ) for path in readable]
        own = [("/proc/self", landlock.READ), (os.devnull, landlock.WRITE)]
        landlock.restrict([*rules, *own, (scratch, landlock.WRITE)])
    if _has_seccomp():
        seccomp.restrict()


@cache
def readable_paths(private: tuple[Path, ...]) -> list[str]:
    """Python and its libraries, less the staff's package and the `private` paths.

    A path that ends in a slash may be listed, as imports need, but its files may not be read.
    """
    if not _has_landlock():
        return []
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    installed += [str(_package("torch").parent), sysconfig.get_path("stdlib")]
    prefixes = [Path(prefix, "lib") for prefix in (sys.prefix, sys.base_prefix)]
    ours = [_package("explainlab"), _package("explainlab_kit")]
    roots = {root.resolve() for root in [*map(Path, _SYSTEM + installed), *prefixes, *ours]}
    patterns = ["explainlab_staff", "*-packages/explainlab_staff", "python*/*/explainlab_staff"]
    staff = [found for root in roots for pattern in patterns for found in root.glob(pattern)]
    closed = {path.resolve() for path in [*staff, *private]}
    return sorted({path for root in roots for path in _open_parts(root, closed)})


def _memory(column: int) -> int:
    """This process's address space, at column 0, or its data, at column 5."""
    return int(Path("/proc/self/statm").read_text().split()[column]) * resource.getpagesize()


def _open_parts(path: Path, closed: set[Path]) -> Iterator[str]:
    if path in closed:
        return
    if not any(other.is_relative_to(path) for other in closed):
        yield str(path)
        return
    yield f"{path}/"
    for child in path.iterdir():
        # A link's target is open or closed on its own account.
        if not child.is_symlink():
            yield from _open_parts(child, closed)


def _package(name: str) -> Path:
    spec = find_spec(name)
    assert spec and spec.origin
    return Path(spec.origin).parent


def _enabled() -> bool:
    return sys.platform == "linux" and os.environ.get("EXPLAINLAB_CONFINE") != "0"


def _has_landlock() -> bool:
    return _enabled() and landlock.version() > 0


def _has_seccomp() -> bool:
    return _enabled() and seccomp.available()
