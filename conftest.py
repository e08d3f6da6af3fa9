from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def general():
    """A normal posterior with correlation 0.95, whose variants share one CmdStan compile."""
    from standfast import Model

    folder = Path(__file__).parent / "tests" / "programs"
    return Model(folder / "general.stan", folder / "general.json")
