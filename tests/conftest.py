from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and row-level data that lies beside a checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "references").is_dir():
        pytest.skip("needs the reference files in ../shared")
    return folder


@pytest.fixture(scope="session")
def general():
    """A normal posterior with correlation 0.95, whose variants share one CmdStan compile."""
    from standfast import Model

    folder = Path(__file__).parent / "programs"
    return Model(folder / "general.stan", folder / "general.json")
