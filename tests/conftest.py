from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def public_data():
    """The folder of public POMDP models and logs, which is not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is absent")
    return folder
