import json
import re
from importlib.resources import files
from pathlib import Path

from pygments.token import Keyword, Number, Operator, Text

from qnet.editor import highlighting
from qnet.language.syntax import BUILT_IN_NAMES, TRUTH_VALUES, keywords

WORDS = keywords() | BUILT_IN_NAMES | set(TRUTH_VALUES)


def lexed(text):
    return [token for token in highlighting.QnetLexer().get_tokens(text) if token[1].strip()]


def test_pygments_knows_exactly_the_keywords_of_the_grammar():
    assert {
        *highlighting.DECLARATIONS,
        *highlighting.CLAUSES,
        *highlighting.OPERATORS,
        *highlighting.CONSTANTS,
    } == WORDS
    assert all(kind in Keyword or kind in Operator.Word for word in WORDS for kind, _ in lexed(word))


def test_textmate_knows_exactly_the_keywords_of_the_grammar():
    patterns = json.loads((files("qnet_grammar") / "qnet.tmLanguage.json").read_text())["patterns"]
    lists = [re.fullmatch(r"\\b\(\?:([a-z|]+)\)\\b", re.compile(rule["match"]).pattern) for rule in patterns]
    assert {word for found in lists if found for word in found[1].split("|")} == WORDS


def test_every_character_of_the_examples_has_a_colour():
    assert lexed("1..5") == [(Number, "1"), (Operator, ".."), (Number, "5")]
    for path in (Path(__file__).parents[2] / "examples").glob("*.qnet"):
        assert Text not in [kind for kind, _ in lexed(path.read_text())]
