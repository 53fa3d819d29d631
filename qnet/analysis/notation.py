"""Expressions and conditions as a person would write them."""

from qnet.graph.expressions import ONE, ZERO, Expr, constant
from qnet.graph.network import Network
from qnet.language.expand import expression_text


def readable(expr: Expr, network: Network, *, in_when: bool = False) -> str:
    return expression_text(_rounded(expr), network, in_when=in_when)


def _rounded(expr: Expr) -> Expr:
    """Numbers cut to a few digits, so that 1 − 0.8 shows as 0.2, but 0.9999999 never as 1."""
    if expr.op != "constant":
        return expr._replace(args=tuple(map(_rounded, expr.args)))
    short = float(f"{expr.value:.6g}")
    return constant(float(f"{expr.value:.13g}") if short.is_integer() else short)


def sole_action(when: tuple[Expr, ...]) -> int | None:
    taken = [action for action, probability in enumerate(when) if probability != ZERO]
    return taken[0] if len(taken) == 1 and when[taken[0]] == ONE else None


def condition_text(when: tuple[Expr, ...], network: Network) -> str:
    """`forward`, `{left: 0.5, right: 0.5}`, or an `if` between these."""
    actions = network.symbols.actions
    if (action := sole_action(when)) is not None:
        return actions[action]
    test = next((probability.args[0] for probability in when if probability.op == "if"), None)
    if test is not None:
        yes, no = (
            condition_text(tuple(p.args[side] if p.op == "if" and p.args[0] == test else p for p in when), network)
            for side in (1, 2)
        )
        return f"if {readable(test, network, in_when=True)} then {yes} else {no}"
    shares = [f"{name}: {readable(p, network, in_when=True)}" for name, p in zip(actions, when) if p != ZERO]
    return "{" + ", ".join(shares) + "}"
