import re
from pathlib import Path
from xml.etree import ElementTree

import pygraphviz
import pytest

from qnet.analysis.checks import check_network
from qnet.diagnostics import Diagnostic, QnetError, Source
from qnet.diagrams import style
from qnet.diagrams.picture import picture
from qnet.diagrams.render import render, to_svg
from qnet.language.elaborate import elaborate, load_source

EXAMPLES = Path(__file__).parents[2] / "examples"
SVG = "{http://www.w3.org/2000/svg}"
RING = "world ring(5)\n"


def network_of(text):
    return elaborate(Source("test.qnet", text))


def example(name):
    return elaborate(load_source(EXAMPLES / f"{name}.qnet"))


def texts(element):
    return [text.text.strip() for text in element.iter(f"{SVG}text")]


def groups(svg, kind):
    return [g for g in ElementTree.fromstring(svg).iter(f"{SVG}g") if g.get("class") == kind]


def nodes(shown):
    return [node for band in shown.bands for row in band.rows for node in row if node.kind != "junction"]


def test_the_ring_is_a_tree_of_labelled_links_under_one_box():
    svg = to_svg(example("ring"))
    [box], circles = groups(svg, "node observation"), groups(svg, "node question")
    assert texts(box) == ["on"]
    assert len(circles) == len(groups(svg, "edge target")) == 14
    top = float(next(box.iter(f"{SVG}text")).get("y"))
    assert all(float(next(circle.iter(f"{SVG}ellipse")).get("cy")) > top for circle in circles)
    assert re.search(r'<polygon fill="white"', svg)


def test_every_kind_of_link_is_told_apart():
    text = """question far { when [next, previous]; target on }
    output question sum { when next; cumulant 0.5 * far; until off; discount 0.9 }"""
    shown = picture(network_of(RING + text), (), None)
    title = {node.id: node.title for node in shown.data + nodes(shown)}
    assert {(title[link.reader], title[link.read], link.kind, link.text) for link in shown.links} == {
        ("far", "on after [previous]", "target", "next"),
        ("on after [previous]", "on", "target", "previous"),
        ("sum", "far", "cumulant", "next\n× 0.5"),
        ("sum", "off", "reads", ""),
        ("sum", "sum", "continuation", "until off\nγ 0.9"),
    }
    assert sorted(node.kind for node in nodes(shown)) == ["link", "output", "question"]


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_formats(tmp_path, capfd, suffix, start):
    render(example("compass"), tmp_path / f"out.{suffix}")
    assert (tmp_path / f"out.{suffix}").read_bytes().startswith(start)
    assert capfd.readouterr() == ("", "")


def test_dot_has_a_cluster_for_each_family_and_lays_out(tmp_path):
    render(example("compass"), tmp_path / "out.dot")
    graph = pygraphviz.AGraph(string=(tmp_path / "out.dot").read_text(encoding="utf-8"))
    clusters = {g.graph_attr["label"]: len(g) for g in graph.subgraphs() if (g.name or "").startswith("cluster")}
    assert clusters.keys() == {"next", "leap", "turn", "corner"} and clusters["next"] == 15
    assert b"corner" in graph.draw(format="svg", prog="dot")


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(QnetError, match=r"\.svg, \.png, \.pdf or \.dot"):
        render(example("ring"), tmp_path / "out.jpg")
    assert not list(tmp_path.iterdir())


LARGE = {
    "tree": RING + "question sees[p in paths(actions, 11)] { when p; target on }",
    "wide": RING + "output question load[k in 1..4000] { cumulant on; discount 1 - 1 / (k + 1) }",
    "chain": RING + "question ahead[k in 1..4000] { after k; target on }",
    "declarations": RING
    + "question q0 { target on }\n"
    + "\n".join(f"question q{i} {{ target {i} * q{i // 2} }}" for i in range(1, 1000)),
    "families": RING + "\n".join(f"question f{i}[a in actions] {{ when a; target {i + 1} * on }}" for i in range(300)),
    "dense": RING + "question q[k in 1..60] { target on + sum(q[j] for j in 1..60 if j < k and j + 20 > k) }",
}


@pytest.mark.parametrize("name", LARGE)
def test_large_networks_fold_onto_a_page_and_lose_no_question(name):
    network = network_of(LARGE[name])
    shown = picture(network, (), None)
    assert sum(node.size for node in nodes(shown)) == len(network.questions)
    assert len(nodes(shown)) <= 100
    svg = ElementTree.fromstring(to_svg(network))
    assert max(float(svg.get(side).removesuffix("pt")) for side in ("width", "height")) < 2000


@pytest.mark.parametrize(
    ("text", "red_links"),
    [
        ("question v { target on + v }", 1),
        ("question a { target on + b }\nquestion b { target a }\nquestion c { target a }", 2),
        ("question q[k in 1..500] { target on + q[if k == 500 then 1 else k + 1] }", 6),
    ],
)
def test_a_cycle_is_red(text, red_links):
    network = network_of(RING + text)
    found = check_network(network)
    assert sum(link.in_loop for link in picture(network, found, None).links) >= red_links
    assert style.RED in to_svg(network, diagnostics=found)
    assert style.RED not in to_svg(network)


def test_a_loop_of_waiting_questions_is_drawn_even_where_no_link_runs():
    network = network_of("world cycle(6)\nquestion ahead[k in 1..3] { after k; target on }")
    waiting = Diagnostic("information-cycle", "", severity="warning", loop=("ahead[3]", "ahead[2]", "ahead[1]"))
    assert sum(link.in_loop for link in picture(network, [waiting], None).links) == 3


def test_errors_shade_the_questions_and_keep_the_worst_out_of_the_fold():
    network = network_of(LARGE["wide"])
    errors = {q.name: 0.01 for q in network.questions} | {"load[77]": 0.5, "load[1]": float("nan"), "gone": 9.0}
    svg = to_svg(network, errors=errors)
    [worst] = [g for g in groups(svg, "node output") if texts(g) == ["77"]]
    assert next(worst.iter(f"{SVG}ellipse")).get("fill") == style.ERROR_COLOURS[-1]
    assert "0.5" in texts(ElementTree.fromstring(svg))


@pytest.mark.parametrize("name", ["<b>x</b>", "a:b", "a\\N\\l\\", "&lt;&", "]]>'", 'a"];b', "温度"])
def test_names_stay_text(name):
    network = network_of('actions "A"\nobservations "O"\nquestion q[o in observations] { when "A"; target o }')
    symbols = type(network.symbols)((name,), (name,))
    svg = to_svg(type(network)(network.source, (network.questions[0]._replace(name=name),), symbols, network.behaviour))
    for kind in ("node observation", "edge target"):
        assert texts(groups(svg, kind)[0]) == [name]
    assert next(groups(svg, "node question")[0].iter(f"{SVG}a")).get("{http://www.w3.org/1999/xlink}title") == name


@pytest.mark.parametrize("text", ["question a { when next }", "question a[k in 1..2] { discount 1 / (k + 1) }"])
def test_questions_that_read_nothing_are_still_drawn(text):
    network = network_of(RING + text)
    assert len(groups(to_svg(network), "node question")) == len(network.questions)
