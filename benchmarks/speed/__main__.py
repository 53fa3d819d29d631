"""qnet's kernel beside hand-written NumPy, JAX and C learners, in steps per second on one core.

    python benchmarks/speed [--more] [--all-rates] [WORKLOAD ...]      needs JAX and a C compiler

Each workload first checks that the contenders compute the same answers. Compiling, the world and scoring are left out
for all. The JAX figure is the best of every formulation tried, single runs and batches of 32 alike.
"""

import argparse
import os
from functools import partial

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

from gvf_network import gvf_network
from harness import rates
from nexting import nexting
from recurrent import gru_with_bptt, rnn_with_rtrl
from td_network import td_network

WORKLOADS = {
    "ring": ("14 questions", partial(td_network, 3, 1, 1_000_000)),
    "maze": ("62 questions, history 6", partial(td_network, 5, 6, 200_000)),
    "wide": ("510 questions", partial(td_network, 8, 2, 6400)),
    "gvfn": ("40 questions, BPTT blocks, Adam", partial(gvf_network, 40, 160_000)),
    "nexting": ("2,160 questions, 6,385 features", partial(nexting, 57, 10, 2048)),
    "gru": ("40 units, BPTT over 8 steps", partial(gru_with_bptt, 40, 8, 12_800)),
    "rtrl": ("32 tanh units", partial(rnn_with_rtrl, 32, 6400)),
}
OTHER_SIZES = {
    "td-30": ("30 questions", partial(td_network, 4, 2, 400_000)),
    "td-126": ("126 questions", partial(td_network, 6, 3, 64_000)),
    "td-254": ("254 questions", partial(td_network, 7, 1, 16_000)),
    "td-1022": ("1,022 questions", partial(td_network, 9, 2, 1600)),
    "gvfn-10": ("10 questions", partial(gvf_network, 10, 320_000)),
    "gvfn-150": ("150 questions", partial(gvf_network, 150, 25_600)),
    "nexting-200": ("200 questions, 1,457 features", partial(nexting, 13, 5, 8192)),
    "gru-100": ("100 units, BPTT over 4 steps", partial(gru_with_bptt, 100, 4, 6400)),
    "rtrl-12": ("12 tanh units", partial(rnn_with_rtrl, 12, 32_000)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS | OTHER_SIZES))
    parser.add_argument("--more", action="store_true", help="also sizes between and beyond the main ones")
    parser.add_argument("--all-rates", action="store_true", help="print every contender's rate")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| workload | qnet | best JAX | ratio | C | ratio |\n|---|---|---|---|---|---|")
    for name in options.workloads or WORKLOADS | (OTHER_SIZES if options.more else {}):
        about, contenders = (WORKLOADS | OTHER_SIZES)[name]
        found = rates(contenders(), options.rounds)
        ours, best_jax = found["qnet"], max(rate for label, rate in found.items() if label.startswith("jax"))
        against_c = f"{found['c']:,.0f} | {ours / found['c']:.2f}x" if "c" in found else " | "
        print(
            f"| `{name}`: {about} | {ours:,.0f} | {best_jax:,.0f} | {ours / best_jax:.1f}x | {against_c} |", flush=True
        )
        if options.all_rates:
            print("    " + "; ".join(f"{label} {rate:,.0f}" for label, rate in found.items()), flush=True)


main()
