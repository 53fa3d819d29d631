import copy
import pickle

import numpy as np
import pytest
from training_helpers import RING, SENSORS, assert_same_arrays, sensor_columns

import qnet

ring, sensors = qnet.Source("ring.qnet", RING), qnet.Source("sensors.qnet", SENSORS)


def walk(steps, seed=0):
    actions = np.random.default_rng(seed).integers(2, size=steps)
    return zip(actions, (np.cumsum(1 - 2 * actions) % 5 == 0).astype(int))


def test_an_agent_learns_in_its_users_loop():
    agent = qnet.load(ring)
    for action, lit in walk(30_000):
        agent.step(action, lit)
    agent.step("next", "off")
    errors = [abs(agent.step(*event)["sees[[next, previous]]"] - event[1]) for event in walk(3000, 1)]
    assert np.mean(errors[-500:]) < 0.05


def test_names_and_numbers_mean_the_same():
    by_name, by_number = qnet.load(ring), qnet.load(ring)
    by_name.start("on")
    for action, lit in walk(100):
        named = by_name.step(by_name.actions[action], ("off", "on")[lit])
        numbered = by_number.step(action, lit)
    assert named == numbered
    assert np.asarray(named).tolist() == [named[name] for name in by_name.questions]


def test_earlier_answers_stay_as_they_were():
    agent = qnet.load(ring)
    first = agent.step("next", "off")
    kept = dict(first)
    agent.step("previous", "on")
    assert dict(first) == kept


def test_a_number_is_a_name_where_the_names_are_numbers():
    text = 'actions "1", "2", "5"\nobservations a, b\nquestion q[x in actions] { when x; target a }\nlearn td'
    one, other = (qnet.load(qnet.Source("f", text)) for _ in range(2))
    one.start("a"), other.start("a")
    assert one.step(1, "b") == other.step("1", "b")
    with pytest.raises(qnet.QnetError, match="no action 0"):
        one.step(0, "b")


def test_steps_fit_and_train_agree():
    log = sensor_columns(2000)
    trained = qnet.train(sensors, data=log).agent()
    fitted, stepped = qnet.load(sensors, data=log).fit(log), qnet.load(sensors, data=log)
    for row in range(2000):
        forms = {"wave": log["Wave"][row], "drift": log["Drift"][row]}, {name: log[name][row] for name in log}
        signals = [*forms, [log["Wave"][row], log["Drift"][row]]][row % 3]
        stepped.start(signals=signals) if row % 1500 == 0 else stepped.step(log["Move"][row - 1], signals=signals)
    later = sensor_columns(50, seed=1)
    assert_same_arrays(fitted.predict(later), trained.predict(later))
    assert_same_arrays(fitted.predict(later), stepped.predict(later))


def test_data_frames_and_frozen_predictions():
    frame = pytest.importorskip("pandas").DataFrame(sensor_columns(500))
    agent = qnet.load(sensors, data=frame).fit(frame)
    before = agent.state()
    predictions = agent.predict(frame, score="soon")
    assert {name: len(column) for name, column in predictions.items()} == {"soon[0.5]": 500, "soon[0.9]": 500}
    assert_same_arrays(before, agent.state())
    assert np.isfinite(agent.step("up", signals=frame.iloc[0]).array).all()


def test_a_missing_reading_poisons_nothing_and_a_terminal_step_ends_the_episode():
    agent = qnet.load(sensors, data=sensor_columns(50)).fit(sensor_columns(50))
    for _ in range(40):
        answers = agent.step("up", signals={"wave": None, "drift": 1})
    assert np.isfinite(answers.array).all()
    assert not agent.step("up", signals=[1, 1], terminal=True).array.any()
    assert agent.step(signals=[100, 1]).array.any()


def test_declared_markers_and_infinities_are_missing_readings():
    agents = [qnet.load(sensors, data=sensor_columns(50), set={"data.missing": -200}) for _ in range(3)]
    for agent, reading in zip(agents, (None, -200, np.inf)):
        agent.fit(sensor_columns(50)).step("up", signals=[reading, 1])
    assert len({tuple(agent.step("up", signals=[100, 1]).array) for agent in agents}) == 1


def test_readings_can_be_spelled_as_in_a_log():
    def answers(*readings):
        agent = qnet.load(sensors, data=sensor_columns(50), set={"data.missing": ["ERR"]}).fit(sensor_columns(50))
        return [agent.step("Up", signals={"Wave": wave, "Drift": "true"}).array.tolist() for wave in readings]

    assert answers("", "ERR", "99,5", "101") == answers(None, None, 99.5, 101)
    with pytest.raises(qnet.QnetError, match="1,234"):
        answers("1,234")


def test_missing_symbols_and_rewards_are_read_as_in_a_log():
    text = """actions a, b; observations x, y
    data { action "A"; observation "O"; reward "R"; missing -200 }
    question paid { when a; cumulant reward; discount 0.5 }"""
    random, file = np.random.default_rng(0), qnet.Source("f", text)
    cells = {"A": ["a", "b", ""], "O": ["x", "y", "NA"], "R": ["1", "0", "2,5", "?", "-200", "inf"]}
    log = {name: random.choice(choices, 200).tolist() for name, choices in cells.items()}
    agent = qnet.load(file)
    for action, observation, reward in zip([None, *log["A"]], log["O"], log["R"]):
        agent.step(action, observation, reward=reward)
    assert agent.step("a", "x", reward=None) == qnet.load(file).fit(log).step("a", "x", reward=np.nan)


def test_copies_and_pickles_of_an_agent_go_their_own_way():
    agent = qnet.train(qnet.Source("ring.qnet", RING), steps=500).agent()
    agent.step("next", "off")
    twins = copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)), agent
    first, *others = (twin.step("previous", "on") for twin in twins)
    assert others == [first, first]


def test_a_saved_agent_carries_on_exactly(tmp_path):
    agent, events = qnet.load(ring, set={"depth": 3}, seed=2), list(walk(200))
    agent.save(tmp_path)
    for event in events[:101]:
        agent.step(*event)
    with pytest.raises(qnet.QnetError, match="earlier run"):
        agent.save(tmp_path)
    loaded = qnet.load(agent.save(tmp_path, overwrite=True))
    assert [loaded.step(*event) for event in events[101:]] == [agent.step(*event) for event in events[101:]]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"action": "upp", "signals": [1, 2]}, "did you mean `up`"),
        ({"action": 2, "signals": [1, 2]}, "no action 2"),
        ({"signals": [1, 2]}, "needs an action"),
        ({"action": "up"}, "needs 2 signals"),
        ({"action": "up", "signals": [1, 2, 3]}, "needs 2 signals"),
        ({"action": "up", "signals": {"wave": 1}}, "`drift` is not given"),
        ({"action": "up", "signals": ["a", 2]}, "must be a number"),
        ({"action": "up", "observation": [1, 2]}, "has no observations"),
        ({"action": "up", "signals": [1, 2], "probability": 2}, "between 0 and 1"),
    ],
)
def test_a_wrong_step_is_explained(step, message):
    agent = qnet.load(sensors, data=sensor_columns(50))
    agent.start(signals=[0, 0])
    with pytest.raises(qnet.QnetError, match=message):
        agent.step(**step)


def test_the_graph_and_the_diagram_need_no_kernel():
    agent = qnet.load(ring)
    assert agent.graph.has_edge("sees[[next, previous]]", "sees[[previous]]")
    assert "<svg" in agent._repr_svg_()
    assert "learner" not in vars(agent)


STOCHASTIC = """signals x
actions up, down
data { action "Move" }
output question even { when {up: 0.5, down: 0.5}; target x }
"""


def lopsided_log(rows):
    up = np.random.default_rng(0).random(rows) < 0.9
    return {"x": np.append(0.0, up[:-1]), "Move": np.where(up, "up", "down")}


def test_live_steps_estimate_the_behaviour_as_training_does(tmp_path):
    source, log = qnet.Source("f", STOCHASTIC), lopsided_log(20_000)
    head = {name: column[:500] for name, column in log.items()}
    expected = qnet.load(source, data=log).predict(log, learn=True)["even"]
    assert expected[-5000:].mean() == pytest.approx(0.5, abs=0.05)

    qnet.load(source, data=log).fit(head).save(tmp_path / "saved")
    agent = qnet.load(tmp_path / "saved")
    live = [agent.step(move, signals=[x])["even"] for move, x in zip(log["Move"][499:], log["x"][500:])]
    assert live == expected[500:].tolist()

    counts = qnet.train(source, data=log, steps=499).agent().state()["run.behaviour.counts"]
    assert np.array_equal(counts, qnet.load(tmp_path / "saved").state()["run.behaviour.counts"])
