"""A student's folder: writing it, bringing it up to date, and changing a module with a backup."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

from explainlab.course import Assignment, Exercise, assignments
from explainlab.editing import missing_from, put_definition
from explainlab.engine.statements import definitions, text_of
from explainlab.engine.submission import file_of, read_template
from explainlab.errors import ExplainlabError
from explainlab.files import decode_source, source_encoding, unused_path, write_atomically
from explainlab.otter_tests import workspace_tests
from explainlab.state import STATE_FOLDER, read_state, write_state

_TESTS = '''"""Lets plain `pytest` run the same checks as `explainlab check`."""

from explainlab.testing import exercise_tests

test_exercise = exercise_tests(__file__)
'''
_PYTEST_SETTINGS = "[pytest]\n# The files in tests/ are for Otter.\npython_files = test_*.py\n"


def start(folder: Path) -> Iterator[str]:
    """Write what `folder` lacks, and say what was written. No work is changed."""
    if folder.exists() and not folder.is_dir():
        raise ExplainlabError(f"{folder} is a file. Name a folder.")
    state = read_state(folder)
    for assignment in assignments().values():
        yield from _add_module(folder, assignment)
        lesson, target = assignment.lesson.read_bytes(), folder / assignment.lesson.name
        digest = hashlib.sha256(lesson).hexdigest()
        if not target.exists():
            write_atomically(target, lesson)
            yield f"Wrote {target.name}"
        elif state.lessons.get(assignment.name, digest) != digest:
            write_atomically(copy := unused_path(target), lesson)
            yield f"Wrote {copy.name}, a newer lesson. Your {target.name} is as it was."
        state.lessons[assignment.name] = digest
    for name, text in _support_files().items():
        if not (folder / name).exists():
            write_atomically(folder / name, text)
    write_state(folder, state)


def present(folder: Path) -> list[Assignment]:
    """The assignments whose modules are in a folder. There is at least one."""
    if not folder.is_dir():
        raise ExplainlabError(f"There is no folder {folder}.")
    found = [each for each in assignments().values() if (folder / file_of(each.name)).is_file()]
    if not found:
        raise ExplainlabError(
            f"{folder.resolve()} holds no assignment. Go to your workspace, name it with --dir, "
            "or make one with `explainlab start DIR`."
        )
    return found


def module_path(folder: Path, assignment: Assignment) -> Path:
    path = folder / file_of(assignment.name)
    if not path.is_file():
        present(folder)
        raise ExplainlabError(f"There is no {path}. `explainlab start {folder}` writes its stubs.")
    return path


def reset(folder: Path, assignment: Assignment, exercise: Exercise) -> Path | None:
    """Put one stub back. Returns the backup, or None if the stub was there already."""
    path, template = module_path(folder, assignment), read_template(assignment)
    stub = text_of(definitions(template, path.name)[exercise.name], template)
    later = assignment.names[assignment.names.index(exercise.name) + 1 :]
    source = decode_source(path.read_bytes())
    return rewrite(path, put_definition(source, exercise.name, stub, before=later))


def rewrite(path: Path, source: str) -> Path | None:
    """Replace a module's text, in its own encoding. Returns the backup, if anything changed."""
    old = path.read_bytes()
    if source == decode_source(old):
        return None
    stamp = time.strftime("%Y%m%d-%H%M%S")
    backup = unused_path(path.parent / STATE_FOLDER / "backups" / f"{path.stem}-{stamp}.py")
    write_atomically(backup, old)
    encoding = source_encoding(old)
    if "\r\n" in old.decode(encoding, "replace"):
        source = source.replace("\n", "\r\n")
    try:
        data = source.encode(encoding)
    except UnicodeEncodeError:
        declared = b"coding" in b"".join(old.splitlines()[:2])
        data = source.encode(encoding if declared else "utf-8", "backslashreplace")
    write_atomically(path.resolve(), data)
    return backup


def _add_module(folder: Path, assignment: Assignment) -> Iterator[str]:
    path, template = folder / file_of(assignment.name), read_template(assignment)
    if not path.exists():
        write_atomically(path, template)
        yield f"Wrote {path.name}"
        return
    source = decode_source(path.read_bytes())
    if backup := rewrite(path, source + missing_from(source, template)):
        yield f"Appended new stubs to {path.name}. The file as it was is {backup}"


def _support_files() -> dict[str, str]:
    return {"test_exercises.py": _TESTS, "pytest.ini": _PYTEST_SETTINGS, **workspace_tests()}
