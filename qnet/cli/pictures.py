"""Commands that show what was learned."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import qnet
from qnet.cli import options
from qnet.cli.output import print_json, reporting, say


def report(
    folders: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders to show and compare.")],
    out: Annotated[Path, Option("--out", "-o", help="The page to write.")] = Path("report.html"),
    title: Annotated[str | None, Option("--title", help="The page's heading.")] = None,
    json: options.Json = False,
) -> None:
    """Write one HTML page about a run, or comparing several."""
    with reporting(json):
        qnet.report(folders, out, title=title)
    say(f"wrote {out}")
    if json:
        print_json({"out": str(out)})


def explore(
    folder: Annotated[Path, Argument(metavar="RUN", help="A run folder, trained in a finite world.")],
    actions: Annotated[
        str | None, Option("--actions", metavar="A,B*3,...", help="Take these actions, instead of reading keys.")
    ] = None,
    wander: Annotated[int, Option("--wander", min=0, metavar="N", help="Then let the behaviour take N steps.")] = 0,
    out: Annotated[Path | None, Option("--out", "-o", help="Draw the steps in a .png, .svg or .pdf file.")] = None,
    at: Annotated[str | None, Option("--at", metavar="T1,T2,...", help="Show and draw only these steps.")] = None,
    start: Annotated[str | None, Option("--start", metavar="STATE", help="Walk to this state first.")] = None,
    score: options.Score = None,
    run: Annotated[int, Option("--run", min=0, help="Which of the folder's runs to use.")] = 0,
    seed: Annotated[int, Option("--seed", min=0, help="Seed of the world's and the behaviour's chances.")] = 0,
    json: options.Json = False,
) -> None:
    """Drive a trained agent through its world, and see its predictions beside the truth."""
    from qnet.cli import driving

    try:
        steps = [int(step) for step in (at or "").replace(",", " ").split()]
    except ValueError:
        raise BadParameter(f"expected step numbers such as 0,3,8, not {at!r}", param_hint="--at") from None
    by_keys = actions is None and not wander
    if by_keys and not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise BadParameter("keys need a terminal; without one, give --actions or --wander")
    if by_keys and steps:
        raise BadParameter("it needs --actions or --wander; with keys, `m` marks a step", param_hint="--at")
    with reporting(json):
        if out:
            from qnet.reports.strip import require_image_name

            require_image_name(out)
        tour = qnet.explore(folder, actions or "", wander=wander, start=start, score=score or (), run=run, seed=seed)
        if by_keys:
            steps = driving.drive(tour)
            if taken := driving.as_option(tour, steps):
                say(f"the same steps: {taken}")
        frames = tour.frames_at(steps)
        if out:
            tour.draw(out, steps)
            say(f"wrote {out}")
        if json:
            print_json(tour.as_json(steps))
        else:
            driving.print_frames(tour, frames[-1:] if by_keys else frames)
