"""A program as a module that needs only NumPy, or NumPy and JAX."""

import textwrap
from dataclasses import asdict
from importlib import resources
from string import Template

import numpy as np

from qnet.arrays.program import Buffer, Diagonal, Program, Random
from qnet.graph.network import Network
from qnet.printers.arrays import JaxPrinter, NumPyPrinter, tidy

_PRINTERS = {"numpy": NumPyPrinter, "jax": JaxPrinter}
_NAMES = ["state", "action", "observation", "signals", "reward", "probability", "mode", "boundary", "learning", "jax"]


def module_source(program: Program, network: Network, target: str) -> str:
    printer = _PRINTERS[target](program, [*_NAMES, "carried"])
    buffers = sorted((each for each in printer.buffers if each.role != "input"), key=lambda buffer: buffer.name)

    def entries(*roles: str) -> str:
        return "\n".join(_entry(buffer) for buffer in buffers if buffer.role in roles)

    parts = [(resources.files("qnet.printers") / "templates" / f"{name}.txt") for name in ("network", target)]
    common, own = (part.read_text(encoding="utf-8") for part in parts)
    settings = [
        f"{name.rstrip('_')}={str(value).lower()}"
        for block in (network.answers, network.learn)
        for name, value in asdict(block).items()
    ]
    return Template(own.replace("$network\n", common)).substitute(
        settings=textwrap.fill("; ".join(settings), 116),
        questions="\n".join(f"    {question.name!r}," for question in network.questions),
        actions=repr(network.symbols.actions),
        observations=repr(network.symbols.observations),
        signals=repr(network.symbols.signals),
        names_checksum=network.names_checksum,
        modes=len(network.behaviour.act),
        step_sizes=entries("setting"),
        tables=entries("table"),
        state=entries("state"),
        scratch=entries("scratch"),
        step=printer.out.text,
    )


def _entry(buffer: Buffer) -> str:
    number = "real" if buffer.kind == "real" else "np.int64"
    if isinstance(buffer.initial, Random):
        method, first, second = buffer.initial
        code = f"{number}(random.{method}({first!r}, {second!r}, {buffer.shape}))"
    elif isinstance(buffer.initial, Diagonal):
        code = f"{buffer.initial.number!r} * np.eye({buffer.shape[0]}, dtype={number})"
    elif isinstance(buffer.initial, np.ndarray) and np.unique(buffer.initial).size > 1:
        code = f"np.array([{_listed(buffer.initial)}], {number})" + f".reshape{buffer.shape}" * (len(buffer.shape) > 1)
    else:
        value = np.ravel(buffer.initial)[0].item()
        filled = f"np.full({buffer.shape}, {value!r}, {number})" if value else f"np.zeros({buffer.shape}, {number})"
        code = filled if buffer.axes else f"{number}({value!r})"
    axes = f"        # [{', '.join(axis.name for axis in buffer.axes)}]\n" if buffer.axes else ""
    return f'{axes}        "{buffer.name}": {code},'


def _listed(table: np.ndarray) -> str:
    """Each row begins a line."""
    rows = [
        f"*[{tidy(row[0])}] * {len(row)}," if len(row) > 8 and len(set(texts)) == 1 else ", ".join(texts) + ","
        for row in table.reshape(-1, table.shape[-1]).tolist()
        for texts in [list(map(tidy, row))]
    ]
    if len(rows) == 1 and len(rows[0]) < 50:
        return rows[0].removesuffix(",")
    lines = [line for row in rows for line in (textwrap.wrap(row, 108) if 108 < len(row) < 100_000 else [row])]
    return "".join(f"\n            {line}" for line in lines) + "\n        "
