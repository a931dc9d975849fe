"""Changes definitions in a student's module, and leaves every other line as it is."""

import ast
from collections.abc import Iterable, Sequence

from explainlab.engine.statements import Statement, definitions, split, text_of

_FILE = "module"


def put_definition(source: str, name: str, text: str, before: Iterable[str] = ()) -> str:
    """Replace the definition of `name`. A new one goes above the first of `before`, or last."""
    found, lines = definitions(source, _FILE), source.split("\n")
    if name in found:
        lines[found[name].line - 1 : found[name].end_line] = [text.rstrip("\n")]
    elif below := [found[other].line for other in before if other in found]:
        lines.insert(min(below) - 1, text.rstrip("\n") + "\n\n")
    else:
        return source + _gap(source) + text
    return "\n".join(lines)


def put_statements(source: str, cell: str, exercises: Sequence[str]) -> tuple[str, list[int]]:
    """`source` with a cell's imports, constants and definitions, and the cell's other lines."""
    statements = split(cell, _FILE)
    used = {name for statement in statements if statement.name for name in statement.uses}
    saved = [statement.name for statement in statements if statement.name in exercises]
    left_out = []
    for statement in statements:
        text = text_of(statement, cell)
        if statement.name:
            helps = () if statement.name in exercises else saved
            source = put_definition(source, statement.name, text, before=helps)
        elif statement.kind == "import":
            if text not in (text_of(other, source) for other in split(source, _FILE)):
                source = _below_imports(source, text)
        elif isinstance(statement.node, ast.Assign | ast.AnnAssign) and statement.binds & used:
            source = _put_assignment(source, statement, text)
        else:
            left_out.append(statement.line)
    return source, left_out


def missing_from(source: str, template: str) -> str:
    """What to append so that `source` has every stub of `template`, or "" if it has them."""
    bound = {name for statement in split(source, _FILE) for name in statement.binds}
    missing = [statement for statement in split(template, _FILE) if statement.binds - bound]
    if not any(statement.name for statement in missing):
        return ""
    imports = [
        _only_unbound(statement, bound) for statement in missing if statement.kind == "import"
    ]
    rest = [text_of(statement, template) for statement in missing if statement.kind != "import"]
    return _gap(source) + "\n\n".join(filter(None, ["".join(imports), *rest]))


def _gap(source: str) -> str:
    newlines = len(source) - len(source.rstrip("\n"))
    return "\n" * max(0, 3 - newlines) if source else ""


def _below_imports(source: str, text: str) -> str:
    end = 0
    for statement in split(source, _FILE):
        if statement.name:
            break
        if statement.kind == "import" or not (end or statement.binds):
            end = statement.end_line
    lines = source.split("\n")
    return "\n".join([*lines[:end], text.rstrip("\n"), *lines[end:]])


def _put_assignment(source: str, new: Statement, text: str) -> str:
    statements, lines = split(source, _FILE), source.split("\n")
    if old := [s for s in statements if s.kind == "other" and s.binds == new.binds]:
        lines[old[-1].line - 1 : old[-1].end_line] = [text.rstrip("\n")]
        return "\n".join(lines)
    after = [s.end_line for s in statements if s.kind != "import" and s.binds & new.uses]
    if not after:
        return _below_imports(source, text)
    lines.insert(max(after), text.rstrip("\n"))
    return "\n".join(lines)


def _only_unbound(statement: Statement, bound: set[str]) -> str:
    node = statement.node
    assert isinstance(node, ast.Import | ast.ImportFrom)
    names = [a for a in node.names if (a.asname or a.name.partition(".")[0]) not in bound]
    if isinstance(node, ast.Import):
        return ast.unparse(ast.Import(names)) + "\n"
    return ast.unparse(ast.ImportFrom(node.module, names, node.level)) + "\n"
