"""What is written from a world's file can still find it, and never replaces it."""

import shutil
from pathlib import Path

import pytest
from small_worlds import TIGER

import qnet

QUESTION = "question next[o in observations] { target o }\n"


@pytest.fixture(params=[("w.txt", "..\n.<\n", 'maze("w.txt")'), ("w.POMDP", TIGER, '"w.POMDP"')], ids=["map", "pomdp"])
def world(request, tmp_path, monkeypatch):
    """A world's file, beside a network that names it."""
    name, text, expression = request.param
    monkeypatch.chdir(tmp_path)
    Path("lab").mkdir()
    Path("lab", name).write_text(text)
    Path("lab/n.qnet").write_text(f"world {expression}\n{QUESTION}")
    return Path("lab", name)


def test_a_folder_can_be_moved(world):
    qnet.suggest(str(world), "lab/out/suggested.qnet")
    qnet.expand("lab/n.qnet", "lab/out/flat.qnet")
    shutil.move("lab", "moved")
    assert qnet.check("moved/out/suggested.qnet").ok and qnet.check("moved/out/flat.qnet").ok


def test_a_given_world_is_not_mistaken_for_its_namesake(world):
    shutil.copy(world, world.name)
    assert f'"../{world.name}"' in qnet.expand("lab/n.qnet", "lab/flat.qnet", world=world.name)
    assert world.resolve().as_posix() in qnet.expand("lab/n.qnet")


def test_no_output_replaces_the_world(world):
    for write in (
        lambda: qnet.compile("lab/n.qnet", world),
        lambda: qnet.expand("lab/n.qnet", world, overwrite=True),
        lambda: qnet.suggest(world, world, overwrite=True),
    ):
        with pytest.raises(qnet.QnetError, match="would overwrite this input"):
            write()
