"""A program as a module that needs only NumPy, or NumPy and JAX."""

import textwrap
from dataclasses import asdict
from importlib import resources
from string import Template

import numpy as np

from qnet.arrays.program import Buffer, Program, Random
from qnet.graph.network import Network
from qnet.printers.arrays import JaxPrinter, NumPyPrinter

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
        f"{name.rstrip('_')} {value}"
        for block in (network.answers, network.learn)
        for name, value in asdict(block).items()
    ]
    return Template(own.replace("$network\n", common)).substitute(
        settings=textwrap.fill("; ".join(each.replace(" ", "=") for each in settings), 116),
        questions="\n".join(f"    {question.name!r}," for question in network.questions),
        actions=repr(network.symbols.actions),
        observations=repr(network.symbols.observations),
        signals=repr(network.symbols.signals),
        step_sizes=entries("setting"),
        tables=entries("table"),
        state=entries("state"),
        scratch=entries("scratch"),
        step=printer.out.text,
    )


def _entry(buffer: Buffer) -> str:
    number = "real" if buffer.kind == "real" else "np.int32"
    if isinstance(buffer.initial, Random):
        method, first, second = buffer.initial
        code = f"{number}(random.{method}({first!r}, {second!r}, {buffer.shape}))"
    elif isinstance(buffer.initial, np.ndarray) and np.unique(buffer.initial).size > 1:
        numbers = str([int(x) if x.is_integer() else x for x in buffer.initial.astype(float).ravel().tolist()])
        lines = textwrap.wrap(numbers[1:-1], 108) if len(numbers) < 100_000 else [numbers[1:-1]]
        listed = lines[0] if len(numbers) < 50 else "".join(f"\n            {line}" for line in lines) + "\n        "
        code = f"np.array([{listed}], {number})" + (f".reshape{buffer.shape}" if len(buffer.shape) > 1 else "")
    else:
        value = np.ravel(buffer.initial)[0].item()
        filled = f"np.full({buffer.shape}, {value!r}, {number})" if value else f"np.zeros({buffer.shape}, {number})"
        code = filled if buffer.axes else f"{number}({value!r})"
    return f'        "{buffer.name}": {code},'
