"""Reproduce the published experiments on question networks, and write the page about them.

With no options it writes docs/reproductions.md. Finished runs are kept, so a repeated command carries on.
"""

import argparse
import platform
import re
import sys
from pathlib import Path

import compass
import history
import maze
import talk
import td_networks
from lab import ROOT, TUNING_SEED, Lab
from page import Section, paragraph, table

from qnet.files import write_text

COMMAND = "python benchmarks/reproduce"
EXPERIMENTS = {
    "counterexample": history.counterexample,
    "cycle": history.cycle,
    "ring": history.ring,
    "maze": maze.maze,
    "walk": td_networks.walk,
    "lambda": td_networks.traces,
    "compass": compass.talk,
    "ring-world": talk.ring,
    "traces": talk.traces,
    "auxiliary": talk.auxiliary,
    "table": compass.table,
}
"""Each function's docstring is its title on the page."""

USAGE = f"""```sh
{COMMAND}                # this page and its figures
{COMMAND} --quick        # short runs of fewer settings, in a few minutes
{COMMAND} --full         # this page at the published numbers of runs
{COMMAND} --only cycle   # one experiment, by its name in the table
```"""


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def processor() -> str:
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    return named[1] if named else platform.processor()


def whole_page(sections: list[Section], size: str) -> str:
    def row(section: Section) -> list[str]:
        anchor = re.sub(r"[^\w -]", "", section.title.lower()).replace(" ", "-")
        held = f"{sum(claim.holds for claim in section.claims)} of {len(section.claims)}"
        return [f"[{section.title}](#{anchor})", f"`{section.name}`", held, duration(section.seconds)]

    command = COMMAND + ("" if size == "standard" else f" --{size}")
    caution = "These quick runs are too short to test most claims." if size == "quick" else ""
    blocks = [
        "# Reproductions",
        paragraph(f"""`{command}` writes this page from .qnet files and ordinary [sweeps](sweeps.md), and computes every
            verdict from the runs. The *published rule* is qnet with a paper's settings. The *default learner* is the
            same questions with no `answers` or `learn` block, and no tuning. {caution}"""),
        table(["experiment", "name", "claims that hold", "processor time"], map(row, sections)),
        paragraph(f"""Times are for one core of an {processor()}, and include tuning and compiling. Step sizes are
            chosen on seeds from {TUNING_SEED}, and results come from seeds from 0. The papers' plots were not at hand,
            so their claims are tested; where a claim is in words, the threshold beside it is this page's.
            Recurrent learning magnifies rounding, so another kind of processor can change a close verdict."""),
        USAGE,
        paragraph("""Finished runs are kept in `runs/reproduce/`, so a repeated command carries on; delete that folder
            after changing a learner. `--quick` and `--only` write their page there too."""),
    ]
    for section in sections:
        blocks += [f"## {section.title}", *section.blocks]
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--quick", dest="size", action="store_const", const="quick", help="a few minutes' worth")
    sizes.add_argument("--full", dest="size", action="store_const", const="full", help="the published numbers of runs")
    parser.add_argument("--only", action="append", choices=EXPERIMENTS, help="one experiment; repeatable")
    parser.add_argument("--runs-in", type=Path, default=ROOT / "runs" / "reproduce", metavar="FOLDER")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="where the page and its figures/ go")
    parser.add_argument("--jobs", type=int, help="cores to use; all by default")
    parser.set_defaults(size="standard")
    options = parser.parse_args()

    is_partial = options.only or options.size == "quick"
    out = options.out or (options.runs_in if is_partial else ROOT / "docs")
    lab, sections = Lab(options.size, options.runs_in, options.jobs), []
    for name in dict.fromkeys(options.only or EXPERIMENTS):
        section = Section(name, EXPERIMENTS[name].__doc__, out / "figures")
        print(section.title, flush=True)
        EXPERIMENTS[name](lab, section)
        section.seconds = lab.take_seconds()
        for claim in section.claims:
            print(f"  {'holds  ' if claim.holds else 'DIFFERS'} {claim.published}: {claim.found}", flush=True)
        sections.append(section)
    write_text(out / "reproductions.md", whole_page(sections, options.size))
    print(f"wrote {out / 'reproductions.md'}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("stopped; the same command carries on")
