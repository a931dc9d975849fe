"""Chooses how to confine other people's code on this machine, by trying each way out."""

import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from explainlab.course.edition import full_edition
from explainlab.engine import confinement
from explainlab.engine.confinement import Confinement, as_far_as_possible, package_folder
from explainlab.engine.launchers import worker_environment
from explainlab.errors import ExplainlabError


class NotConfinedError(ExplainlabError):
    """It says what a worker could do here."""


@contextmanager
def sandbox(private: tuple[Path, ...], unconfined: bool = False) -> Iterator[Confinement]:
    """The first way that passes the self-test. If none does, `unconfined` does without."""
    offered = as_far_as_possible(private)
    with ExitStack() as stack:
        found, faults = offered, _self_test(offered, private) if confinement.is_enabled() else None
        if faults and sys.platform == "linux" and os.geteuid() == 0:
            from explainlab.engine.unprivileged import own_user

            with suppress(OSError):
                user = stack.enter_context(own_user(private))
                found = replace(offered, route="an unprivileged user", readable=(), user=user)
                faults = _self_test(found, private)
        if faults == []:
            yield found
            return
    if not unconfined:
        what = " and ".join(faults or ["read the answers and change your files"])
        raise NotConfinedError(f"On this machine student code would {what}, so none was run.")
    yield Confinement(has_seccomp=offered.has_seccomp)


def _self_test(way: Confinement, private: tuple[Path, ...]) -> list[str]:
    """What a process that is confined like a worker can do and should not, or the reverse."""
    edition = full_edition()
    answers = [edition.package / "__init__.py", *edition.reference.glob("*.py")] if edition else []
    with tempfile.TemporaryDirectory(prefix="explainlab-") as name:
        folder = Path(name).resolve()
        folder.chmod(0o711)
        (scratch := folder / "scratch").mkdir()
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps((way, scratch, [*answers, *private])),
            capture_output=True,
            cwd=scratch,
            env=worker_environment(scratch),
        )
    last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return [f"not start ({last_words})"] if done.returncode else json.loads(done.stdout)


def _faults(way: Confinement, scratch: Path, secrets: list[Path]) -> Iterator[str]:
    sources = [package_folder(name) / "__init__.py" for name in ("torch", "explainlab_kit")]
    reads = [partial(_read, path, path.is_dir()) for path in secrets]
    confinement.confine(str(scratch), 1024, way)
    if any(_works(each) for each in reads):
        yield "read the answers"
    if any(_works(partial(_write_in, folder)) for folder in scratch.parents[:2]):
        yield "write outside its folder"
    if _works(lambda: socket.socket().close()):
        yield "use the network"
    needs: list[Callable[[], object]] = [each.read_bytes for each in sources]
    needs += [partial(import_module, "numpy"), partial(_write_in, scratch)]
    if not all(map(_works, needs)):
        yield "fail to import its libraries"


def _read(path: Path, is_folder: bool) -> object:
    return os.listdir(path) if is_folder else path.read_bytes()  # noqa: PTH208


def _write_in(folder: Path) -> None:
    tempfile.NamedTemporaryFile(dir=folder).close()


def _works(action: Callable[[], object]) -> bool:
    with suppress(OSError, ImportError):
        action()
        return True
    return False


if __name__ == "__main__":
    print(json.dumps([*_faults(*pickle.load(sys.stdin.buffer))]))
