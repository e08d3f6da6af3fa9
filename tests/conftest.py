from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and row-level data that lies beside a checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "references").is_dir():
        pytest.skip("needs the reference files in ../shared")
    return folder
