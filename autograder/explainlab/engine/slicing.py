"""Chooses the top-level statements that some definitions need.

Code that no exercise needs is never run, so a training loop, an `input()` or a patch of torch at
the top of a file can neither stall grading nor change a score.
"""

import ast
from collections.abc import Iterable, Sequence

from explainlab.engine.statements import Statement

_DYNAMIC_LOOKUPS = frozenset({"globals", "eval", "exec"})


def needed(statements: Sequence[Statement], roots: Iterable[str]) -> list[Statement]:
    """The statements that set, or may change, the names in `roots` or the names those use."""
    runnable = [statement for statement in statements if statement.compiled]
    defined = {statement.name: statement for statement in runnable if statement.name}
    changeable = _changeable(runnable)
    effects = [_effects(statement, defined, changeable) for statement in runnable]
    names = set(roots)
    chosen = {index for index, statement in enumerate(runnable) if _imports_everything(statement)}
    while more := {i for i, effect in enumerate(effects) if i not in chosen and effect & names}:
        chosen |= more
        for statement in (runnable[index] for index in more):
            names |= statement.uses
            if statement.name and statement.uses & _DYNAMIC_LOOKUPS:
                names.update(*(other.binds for other in runnable))
    return [runnable[index] for index in sorted(chosen)]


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


def _changeable(statements: Sequence[Statement]) -> set[str]:
    """The variables that code can change without assigning to them at the top level."""
    names: set[str] = set()
    for statement in statements:
        value = getattr(statement.node, "value", None)
        if statement.kind == "other" and not isinstance(value, ast.Constant):
            names |= statement.binds
        names |= statement.sets_globals
    # A second import under `if __name__ == "__main__"` does not make a library a variable.
    return names.difference(*(s.binds for s in statements if s.kind != "other"))


def _effects(statement: Statement, defined: dict[str, Statement], changeable: set[str]) -> set[str]:
    """The names that running a statement may set or change."""
    decorators = getattr(statement.node, "decorator_list", [])
    if statement.kind != "other" and not decorators:
        return set(statement.binds)
    nodes = statement.nodes
    reached = set(statement.uses)
    if decorators:
        nodes = [node for decorator in decorators for node in ast.walk(decorator)]
        reached = {node.id for node in nodes if isinstance(node, ast.Name)}
    pending = list(reached)
    while pending:
        if definition := defined.get(pending.pop()):
            pending.extend(definition.uses - reached)
            reached |= definition.uses
    owners = {
        node.value.id
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    }
    return set(statement.binds) | (reached & changeable) | (owners & defined.keys())


def _imports_everything(statement: Statement) -> bool:
    return not statement.name and any(
        isinstance(node, ast.alias) and node.name == "*" for node in statement.nodes
    )
