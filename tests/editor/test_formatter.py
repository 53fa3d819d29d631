from pathlib import Path

import pytest

import qnet
from qnet.diagnostics import QnetError, Source
from qnet.editor.formatter import format_source

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.qnet"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_examples_are_formatted(path):
    assert format_source(Source(path.name, path.read_text())) == path.read_text()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff\n\nworld  ring ( 5 );\r\n\r\n\r\nparam d=-1#why \r\n\n", "world ring(5)\n\nparam d = -1  #why\n"),
        (
            "question q [ k in 1 .. 2 ]{after k;;target(on-off)*-k;}",
            "question q[k in 1..2] { after k; target (on - off) * -k }\n",
        ),
        ("question q {\n\n# note\n      when{ a:.5,b :.5 }\n\n}", "question q {\n  # note\n  when {a: .5, b: .5}\n}\n"),
        ("let x = [\np [ 1 : ] ,\n\t[ ]\n  ]", "let x = [\n  p[1:],\n  []\n]\n"),
        ("let x = if a\nthen 1\nelse 2", "let x = if a\n  then 1\n  else 2\n"),
        ("allow information - cycle,rank", "allow information-cycle, rank\n"),
        ('data{missing - 200,"a  #b"}', 'data { missing -200, "a  #b" }\n'),
        ("learn td{ }", "learn td {}\n"),
        ("", ""),
    ],
)
def test_layout(text, expected):
    assert format_source(Source("", text)) == expected
    assert format_source(Source("", expected)) == expected


def test_a_file_keeps_its_line_ends_and_permissions(tmp_path):
    file = tmp_path / "windows.qnet"
    file.write_bytes("\ufeffworld ring(5)\r\n".encode())
    assert not qnet.fmt(file, check=True)
    file.write_bytes(b"world  ring(5)\r\n")
    file.chmod(0o600)
    mode = file.stat().st_mode
    assert qnet.fmt(file)
    assert (file.read_bytes(), file.stat().st_mode) == (b"world ring(5)\r\n", mode)


def test_a_syntax_error_is_reported_and_nothing_is_formatted():
    with pytest.raises(QnetError, match="never closed"):
        format_source(Source("", "question q { target on"))
