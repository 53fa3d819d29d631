import dataclasses
import re
import shutil

import numpy as np
import pytest
from training_helpers import RING, SENSORS, command, sensor_columns

import qnet
from qnet.reports.charts import Series, chart
from qnet.reports.evidence import Evidence, median_interval

ATTACK = "<img src=x onerror=alert(1)>"
HOSTILE = f"""# </pre></style><script>alert(1)</script> {{{{ 7 * 7 }}}}
world ring(5)
question q[name in ["{ATTACK}</svg>&amp; `x` {"w" * 200}"], path in paths(actions, 3)] {{ when path; target on }}
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    ring, changed = qnet.Source("ring.qnet", RING), qnet.Source("ring.qnet", RING + "learn { step 0.01 }\n")
    return {
        "ring": qnet.train(ring, steps=3000, runs=8, out=folder / "ring"),
        "slow": qnet.train(changed, steps=2000, out=folder / "slow"),
        "log": qnet.train(qnet.Source("log.qnet", SENSORS), data=sensor_columns(2000), out=folder / "log"),
    }


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report, and afterwards requires that it asked for nothing and complained of nothing."""
    page, events = browser.new_page(), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))

    def open_report(runs, **options):
        qnet.report(runs, tmp_path / "report.html", **options)
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    for width in (1280, 340):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
    assert len(ids) == len(set(ids))
    assert events == []
    page.close()


def test_one_run_in_a_browser(runs, visit):
    run = runs["ring"]
    page = visit(run.folder)
    assert float(page.inner_text(".score b")) == pytest.approx(np.median(run.rmse), rel=0.01)
    assert (
        page.locator(".worst td:first-child > code").all_inner_texts()
        == sorted(run.errors, key=run.errors.get)[:-11:-1]
    )
    assert "how likely is on?" in page.inner_text(".worst")
    plot, line, band = (
        page.locator(f".curves {part}").first.bounding_box() for part in (".plot", "path.line", ".band")
    )
    assert line["width"] > 0.95 * plot["width"] > 500 and band["height"] > 0.5 * plot["height"]
    assert len({node.get_attribute("fill") for node in page.locator(".diagram .question ellipse").all()}) > 1
    assert page.locator(".panels path.truth").count() == page.locator(".panels path.learned").count() == 6
    assert page.text_content("pre") == RING
    assert page.locator("pre .kd").first.evaluate("word => getComputedStyle(word).color") == "rgb(138, 58, 185)"


def test_runs_compared_in_a_browser(runs, visit):
    page = visit([runs["ring"].folder, runs["slow"].folder])
    assert page.locator(".curves .plot .line").count() == 2 and page.locator(".caution").count() == 0
    assert page.locator(".settings:visible tbody th").all_inner_texts() == ["steps", "runs", "learn.step"]
    assert page.locator(".changed").all_inner_texts() == ["2,000", "1", "0.01"]
    assert page.locator("pre .added").all_text_contents() == ["learn { step 0.01 }\n"]
    assert page.locator("#common tbody tr").count() == 10
    assert page.locator(".diagram:visible").count() == 1
    page.click("details.run:not([open]) summary")
    assert page.locator(".diagram:visible").count() == 2


def test_a_log_beside_a_world_in_a_browser(runs, visit):
    page = visit([runs["log"], runs["ring"]])
    assert page.locator(".curves").count() == 2 and page.is_visible(".caution")
    assert page.locator(".plot .running_mean, .plot .stays").count() == 2
    assert page.locator(".panels.long figure").count() == 3
    table = runs["log"].pooled_questions
    shown = page.locator(".worst tbody tr").first.locator(".n").all_inner_texts()
    expected = [table[column][table["rmse"].argmax()] for column in ("rmse", "running_mean", "stays")]
    assert list(map(float, shown)) == pytest.approx(expected, rel=0.01)


def test_names_stay_text_in_a_browser(visit):
    run = qnet.train(qnet.Source(f"{ATTACK}.qnet", HOSTILE), set={"learn.rule": "td"}, steps=300)
    page = visit([run, run], title=f"</title>{ATTACK}")
    assert page.locator("img, script").count() == 0
    assert page.inner_text("h1") == f"</title>{ATTACK}" and ATTACK in page.inner_text(".worst")
    assert page.text_content("pre") == HOSTILE


def test_folders_without_results(runs, tmp_path):
    for name in ("ring", "log"):
        killed = shutil.copytree(runs[name].folder, tmp_path / name)
        (killed / "results.json").unlink()
        assert Evidence(qnet.open_run(killed)).run.rmse == runs[name].rmse
        assert ">unfinished<" in qnet.report(killed)
    for path in (tmp_path / "ring").glob("weights-*"):
        path.unlink()
    page = qnet.report(tmp_path / "ring")
    assert "no saved weights" in page and "Learning curves" not in page and "<svg" in page


def test_saved_agents(runs, tmp_path):
    saved = [runs[name].agent().save(tmp_path / name) for name in ("ring", "log")]
    page = qnet.report(saved)
    assert page.count(">saved agent<") == 2 and "Learning curves" not in page
    assert page.count("Worst questions") == page.count("Predictions against the truth") == 1


def test_seeds_that_stopped_at_different_steps(runs):
    def cut(scores, points):
        curve = {name: column[:points] for name, column in scores.curve.items()}
        return dataclasses.replace(scores, curve=curve, steps=15 * points)

    first, second, third = runs["ring"].scores[:3]
    run = dataclasses.replace(runs["ring"], scores=(cut(first, 50), cut(second, 0), cut(third, 120)), finished=False)
    curve = Evidence(run).curve("rmse", "")
    np.testing.assert_allclose(curve.y[:50], (first.curve["rmse"][:50] + third.curve["rmse"][:50]) / 2)
    np.testing.assert_allclose(curve.y[50:], third.curve["rmse"][50:120])
    assert ">interrupted<" in qnet.report(run)


def test_the_band_holds_the_true_median_95_times_in_100():
    for seeds in (6, 10, 100):
        low, median, high = median_interval(values := np.random.default_rng(seeds).lognormal(size=(seeds, 4000)))
        np.testing.assert_allclose(median, np.median(values, axis=0))
        assert 0.95 < np.mean((low < 1) & (high > 1)) < 0.99
    assert median_interval(np.arange(1.0, 101)) == (40, 50.5, 61)
    assert median_interval(np.array([3, np.nan, 1, 2])) == (1, 2, 3)


@pytest.mark.parametrize("errors", [True, False])
@pytest.mark.parametrize(
    "values", [[0, 0], [5], [1, np.nan, 2], [1e-30, 0, 1e38, np.inf], [1e9, 1e9 + 1], [0.5, 0.04], [3e-7, 2e-7]]
)
def test_charts_of_awkward_values(values, errors):
    drawn = chart([Series(np.arange(len(values)), np.array(values, float), "")], errors=errors)
    assert all(0 <= float(number) <= 1000 for number in re.split("[MLh ]", drawn.paths[0][1])[1:])
    assert drawn.x_ticks and 1 <= len({tick.label for tick in drawn.y_ticks}) == len(drawn.y_ticks) <= 9


def test_a_line_passes_through_its_ticks():
    drawn = chart([Series(np.array([0, 500, 1000]), np.array([1, 0.1, 0.01]), "")], errors=True)
    heights = [100 - int(down) / 10 for down in re.findall(r" ([0-9]+)", drawn.paths[0][1])]
    assert [tick.percent for tick in drawn.y_ticks if tick.label in ("1", "0.1", "0.01")] == pytest.approx(
        heights[::-1], abs=0.1
    )


def test_a_short_run_shows_beside_a_long_one():
    short, long = (Series(np.linspace(end / 200, end, 200), np.ones(200), "") for end in (1e4, 1e7))
    drawn = chart([short, long], errors=True)
    assert drawn.log_x and float(drawn.paths[0][1].rpartition("L")[2].split()[0]) > 400
    assert not chart([long], errors=True).log_x


def test_a_path_in_a_param_is_shown_without_its_folders(tmp_path):
    (map_file := tmp_path / "map.txt").write_text("..\n.<\n")
    file = qnet.Source(str(tmp_path / "m.qnet"), RING.replace("ring(5)", 'maze(map)\nparam map = "x"'))
    page = qnet.report(qnet.train(file, steps=10, set={"map": f'"{map_file}"'}))
    assert "map.txt" in page and tmp_path.name not in page


def test_the_command(runs, tmp_path):
    twin = shutil.copytree(runs["ring"].folder, tmp_path / "again" / "ring")
    command("report", runs["ring"].folder, twin, "-o", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "again/ring" in page and str(tmp_path) not in page and "the same settings" in page
    assert "not a qnet run folder" in command("report", tmp_path, "-o", tmp_path / "out.html", status=1).stderr
    assert "end the name in .html" in command("report", twin, "-o", twin / "results.json", status=1).stderr
    assert "1 to 24" in command("report", *[twin] * 25, status=2).stderr
    assert "finite world" in command("explore", runs["log"].folder, "--wander", 1, status=1).stderr
