"""Splits source into top-level statements without running it, whatever syntax errors it has."""

import __future__

import ast
import dis
import marshal
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import CodeType
from typing import Literal

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_HEADER = re.compile(r"^[ \t]*(?:async\s+)?(?:def|class)\s+(\w+)", re.MULTILINE)
_CONTINUATION = re.compile(r"\s|#|[)\]}]|(?:else|elif|except|finally)\b|$")
_PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)
# How many unindented lines a string or bracket may span in a file that has a syntax error.
_LONGEST_SPAN = 200


@dataclass(frozen=True)
class Statement:
    line: int
    end_line: int
    kind: Literal["definition", "import", "other"]
    name: str = ""
    """What a definition defines."""
    error: str = ""
    """Its syntax error. A definition with one compiles to a function that raises it."""
    node: ast.stmt | None = field(default=None, repr=False)
    compiled: CodeType | None = field(default=None, repr=False)

    @cached_property
    def code(self) -> bytes:
        # Later versions share references by their counts, so equal code would differ in bytes.
        return marshal.dumps(self.compiled, 2)

    @cached_property
    def _codes(self) -> list[CodeType]:
        codes = [self.compiled] if self.compiled else []
        for code in codes:
            codes.extend(value for value in code.co_consts if isinstance(value, CodeType))
        return codes

    @cached_property
    def _operations(self) -> list[tuple[bool, str, str]]:
        return [
            (code is self.compiled, instruction.opname, instruction.argval)
            for code in self._codes
            for instruction in dis.get_instructions(code)
            if instruction.opcode in dis.hasname
        ]

    @cached_property
    def binds(self) -> frozenset[str]:
        """The global names that running it sets."""
        if self.kind == "definition":
            return frozenset([self.name])
        stores = ("STORE_NAME", "STORE_GLOBAL")
        return frozenset(name for top, op, name in self._operations if top and op in stores)

    @cached_property
    def uses(self) -> frozenset[str]:
        """The global names that it, or a function inside it, reads or sets with `global`."""
        reads = ("LOAD_NAME", "LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS")
        return frozenset(name for _, op, name in self._operations if op in reads)

    @cached_property
    def sets_globals(self) -> frozenset[str]:
        return frozenset(name for _, op, name in self._operations if op == "STORE_GLOBAL")

    @cached_property
    def mentions(self) -> frozenset[str]:
        """Global names, attribute names and imported names alike."""
        return frozenset(name for code in self._codes for name in code.co_names)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.node)) if self.node else []

    @property
    def is_stub(self) -> bool:
        """Whether it is a function whose body does nothing, or only says that it is unwritten."""
        return isinstance(self.node, ast.FunctionDef) and all(map(_is_filler, self.node.body))

    @cached_property
    def outline(self) -> str:
        """Its syntax, without layout, comments and docstrings."""
        return _outline(self.node)


@lru_cache(maxsize=64)
def split(source: str, file: str) -> tuple[Statement, ...]:
    """The statements of `source`. A syntax error spoils only the statement that it is in."""
    lazy = re.search(r"^from __future__ import .*annotations", source, re.MULTILINE)
    flags = __future__.annotations.compiler_flag if lazy else 0
    lines = source.split("\n")
    with warnings.catch_warnings(action="ignore"):
        try:
            statements = [_compile(node, file, flags) for node in ast.parse(source).body]
        except _PARSE_ERRORS:
            statements = list(_split_broken(lines, file, flags))
    return tuple(_with_closing_comments(statement, lines) for statement in statements)


def definitions(source: str, file: str) -> dict[str, Statement]:
    """The last top-level definition of each name."""
    return {statement.name: statement for statement in split(source, file) if statement.name}


def text_of(statement: Statement, source: str) -> str:
    return "\n".join(source.split("\n")[statement.line - 1 : statement.end_line]) + "\n"


def _with_closing_comments(statement: Statement, lines: list[str]) -> Statement:
    end = statement.end_line
    while statement.name and end < len(lines) and re.match(r"\s+#", lines[end]):
        end += 1
    return replace(statement, end_line=end)


def _compile(node: ast.stmt, file: str, flags: int) -> Statement:
    name = node.name if isinstance(node, _DEFINITIONS) else ""
    line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    end_line = node.end_lineno or line
    try:
        code = compile(ast.Module([node], []), file, "exec", flags, dont_inherit=True, optimize=0)
    except _PARSE_ERRORS as error:
        return _broken(line, end_line, name, file, error)
    if name:
        return Statement(line, end_line, "definition", name, node=node, compiled=code)
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    return Statement(line, end_line, "import" if is_import else "other", node=node, compiled=code)


def _split_broken(lines: list[str], file: str, flags: int) -> Iterator[Statement]:
    starts = [
        index
        for index, line in enumerate(lines)
        if index == 0 or not (_CONTINUATION.match(line) or lines[index - 1].startswith("@"))
    ]
    bounds = [*starts, len(lines)]
    position = 0
    while position < len(starts):
        start, errors = bounds[position], []
        for span, end in enumerate(bounds[position + 1 : position + _LONGEST_SPAN], start=1):
            try:
                tree = ast.parse("\n" * start + "\n".join(lines[start:end]) + "\n")
            except _PARSE_ERRORS as error:
                errors.append(error)
                # An unindented line may be inside a string or a bracket that closes further on.
                if re.search("never closed|unterminated triple|EOF", str(error)):
                    continue
                break
            yield from (_compile(node, file, flags) for node in tree.body)
            position, errors = position + span, []
            break
        if errors:
            position += 1
            yield from _salvage(lines, start, bounds[position], file, flags, errors[0])


def _salvage(
    lines: list[str], start: int, end: int, file: str, flags: int, error: Exception
) -> Iterator[Statement]:
    while end > start + 1 and not lines[end - 1].strip():
        end -= 1
    # A definition whose `def` is indented by a slip must not take the one above it along.
    slipped = [i for i in range(start + 1, end) if re.match(r" {1,3}(def|class) ", lines[i])]
    if slipped and getattr(error, "lineno", None) == slipped[0] + 1:
        yield from _split_broken([""] * start + lines[start : slipped[0]], file, flags)
        start = slipped[0]
    first = next((line for line in lines[start:end] if not line.startswith("@")), "")
    header = _HEADER.match(first)
    yield _broken(start + 1, end, header[1] if header else "", file, error)


def _broken(line: int, end_line: int, name: str, file: str, error: Exception) -> Statement:
    at = min(getattr(error, "lineno", None) or line, end_line)
    reason = getattr(error, "msg", None) or "the code cannot be read"
    message = f"{file}, line {at}: {reason}"
    try:
        stand_in = "\n" * (at - 1) + f"def {name}(*_, **__): raise SyntaxError({message!r})"
        code = compile(stand_in, file, "exec", dont_inherit=True)
    except SyntaxError:
        return Statement(line, end_line, "other", error=message)
    return Statement(line, end_line, "definition", name, message, compiled=code)


def _is_text(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_filler(node: ast.stmt) -> bool:
    if isinstance(node, ast.Raise):
        raised = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
        return isinstance(raised, ast.Name) and raised.id == "NotImplementedError"
    return isinstance(node, ast.Pass) or _is_text(node)


def _outline(root: ast.AST | None) -> str:
    parts: list[str] = []
    pending: list[object] = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            kept = [item for item in node if not _is_text(item)]
            parts.append(str(len(kept)))
            pending.extend(kept)
        elif isinstance(node, ast.AST):
            parts.append(type(node).__name__)
            pending.extend(value for _, value in ast.iter_fields(node))
        else:
            parts.append(hex(node) if isinstance(node, int) else repr(node))
    return " ".join(parts)
