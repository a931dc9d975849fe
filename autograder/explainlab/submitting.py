"""`explainlab submit`: packs an assignment's modules into a zip that `grade` reads."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from explainlab.course import Assignment
from explainlab.engine.statements import definitions
from explainlab.engine.submission import file_of, is_unstarted
from explainlab.files import write_atomically
from explainlab.otter_tests import PLACEHOLDER, PLACEHOLDER_NAME

MANIFEST = "explainlab-submission.json"


def write_zip(path: Path, assignment: Assignment, sources: Mapping[str, str]) -> None:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, json.dumps({"format": 1, "assignment": assignment.name}))
        archive.writestr(PLACEHOLDER_NAME, PLACEHOLDER)
        for name, source in sources.items():
            is_package = any(other.startswith(f"{name}.") for other in sources)
            # The text is UTF-8 now, and the mark overrules a coding line that says otherwise.
            mark = "\ufeff" * bool(re.match(r"(.*\n)?.*coding[:=]", source))
            archive.writestr(file_of(f"{name}.__init__" if is_package else name), mark + source)
    write_atomically(path, buffer.getvalue())


def left_in_notebooks(folder: Path, assignment: Assignment, source: str) -> Iterator[str]:
    """Warnings for exercises that a notebook defines differently from the module."""
    saved = definitions(source, file_of(assignment.name))
    for notebook in sorted(folder.glob("*.ipynb")):
        for name, statement in definitions(_code_of(notebook), notebook.name).items():
            if name not in assignment.names or is_unstarted(statement, assignment):
                continue
            if name not in saved or saved[name].outline != statement.outline:
                yield (
                    f"{notebook.name} has a version of {name} that is not in "
                    f"{file_of(assignment.name)}. Only the module is handed in."
                )


def _code_of(notebook: Path) -> str:
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    except (OSError, ValueError, KeyError, TypeError):
        return ""
