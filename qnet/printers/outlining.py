"""Splits long generated code into functions, because Numba's time grows with the square of a function's length.

LLVM inlines the pieces again, so the split costs nothing when the kernel runs. Lengths are counted in names.
"""

import ast
from collections import Counter
from collections.abc import Collection, Iterable

_LONGEST_WHOLE = 2500
_PIECE = 800


def _names(statements: Iterable[ast.AST], use: type = ast.expr_context) -> Counter[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return Counter(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use))


def outline(body: str, given: Collection[str]) -> tuple[str, list[str]]:
    """The body with calls in place of its pieces, and the pieces' definitions. `given` are its free variables."""
    statements = ast.parse(body).body
    everywhere = _names(statements)
    if everywhere.total() <= _LONGEST_WHOLE:
        return body, []
    functions: list[str] = []

    def call(piece: list[ast.stmt], defined: set[str]) -> list[ast.stmt]:
        used, assigned = _names(piece), _names(piece, ast.Store)
        if used.total() < _PIECE // 8:
            return piece
        inputs = ", ".join(name for name in used if name in defined)
        outputs = "".join(f"{name}, " for name in assigned if used[name] < everywhere[name])
        name = f"piece_{len(functions) + 1}"
        lines = [line for statement in piece for line in ast.unparse(statement).splitlines()]
        functions.append("\n    ".join([f"def {name}({inputs}):", *lines, f"return {outputs}"]))
        return ast.parse(f"{outputs}{'= ' if outputs else ''}{name}({inputs})").body

    def split(block: list[ast.stmt], defined: set[str]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        piece: list[ast.stmt] = []
        for statement in block:
            is_long = _names([statement]).total() > _PIECE
            if is_long or _names([*piece, statement]).total() > _PIECE:
                result += call(piece, defined)
                defined, piece = defined | _names(piece, ast.Store).keys(), []
            if is_long and isinstance(statement, ast.For | ast.If):
                counter = _names([statement.target]) if isinstance(statement, ast.For) else ()
                statement.body = split(statement.body, {*defined, *counter})
                result.append(statement)
            else:
                piece.append(statement)
        return result + call(piece, defined)

    return "\n".join(map(ast.unparse, split(statements, set(given)))), functions
