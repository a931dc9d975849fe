"""Guesses which top-level statements some definitions need.

The guess is a shortcut past a training loop or an `input()` at the top of a file. It is never
complete, so only a pass counts on it: `attempts.py` runs the whole module after a failure.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from explainlab.engine.statements import Statement


def needed(statements: Sequence[Statement], roots: Iterable[str]) -> list[Statement]:
    """The statements that set the names in `roots` or those they use, or touch such a variable."""
    variables = {name for s in statements if not _is_constant(s) for name in s.binds}
    variables.update(*(statement.sets_globals for statement in statements))
    variables.difference_update(*(s.binds for s in statements if s.kind != "other"))
    defined = {statement.name: statement for statement in statements if statement.name}
    setters: dict[str, list[int]] = defaultdict(list)
    for index, statement in enumerate(statements):
        for name in statement.binds | _touched(statement, defined, variables):
            setters[name].append(index)
    chosen: set[int] = set()
    pending = list(roots)
    while pending:
        for index in set(setters.pop(pending.pop(), ())) - chosen:
            chosen.add(index)
            pending.extend(statements[index].uses)
    return [statements[index] for index in sorted(chosen)]


def imported_modules(statements: Iterable[Statement], importer: str = "") -> set[str]:
    """Every dotted name that the statements may import as a module."""
    names: set[str] = set()
    for node in (node for statement in statements for node in statement.nodes):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = [node.module] if node.module else []
            # `importer` may be a package or a module, which count levels differently.
            above = importer.split(".")
            bases = [above[: len(above) - node.level + extra] for extra in (0, 1)]
            for base in bases if node.level else [[]]:
                names.update(".".join([*base, *parts, alias.name]) for alias in node.names)
    parents = {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}
    return {name for name in parents if not name.endswith("*")}


def _touched(
    statement: Statement, defined: Mapping[str, Statement], variables: set[str]
) -> set[str]:
    """What running a statement may change, also through the functions that it calls.

    A pass is final, so leaving out a statement that makes an answer wrong would be a wrong grade.
    """
    if statement.kind == "other" and not statement.is_script:
        nodes = statement.nodes
    else:
        decorators = getattr(statement.node, "decorator_list", [])
        nodes = [node for decorator in decorators for node in ast.walk(decorator)]
    reached = {node.id for node in nodes if isinstance(node, ast.Name)}
    pending = list(reached)
    for name in pending:
        if definition := defined.get(name):
            pending.extend(definition.uses - reached)
            reached |= definition.uses
    owners = (node.value for node in nodes if isinstance(node, ast.Attribute))
    return reached & variables | {o.id for o in owners if isinstance(o, ast.Name)} & defined.keys()


def _is_constant(statement: Statement) -> bool:
    return isinstance(getattr(statement.node, "value", None), ast.Constant)
