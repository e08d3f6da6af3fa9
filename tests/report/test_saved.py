import json

import numpy as np
import pytest

from standfast.errors import InputError
from standfast.report.saved import load, to_json


def test_numpy_and_missing_numbers_become_strict_json():
    given = {"a": np.array([[1.5, np.nan]]), "b": (np.int64(3), np.True_, np.float32("inf")), 4: []}
    assert json.loads(to_json(given)) == {"a": [[1.5, None]], "b": [3, True, None], "4": []}


def test_a_result_comes_back_to_the_last_digit(made, tmp_path):
    result = made.comparison()
    result["methods"][0]["posterior"][0] |= {"quantity": 'é"\n\udcff', "mean": 0.1 + 0.2}
    (tmp_path / "r.json").write_text(to_json(result), encoding="utf-8")
    assert to_json(load(tmp_path / "r.json")) == to_json(result)
    assert load(tmp_path / "r.json")["methods"][0] == result["methods"][0] | {"reasons": []}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ('{"format": 1,\n"kind": "au', "damaged at line 2"),
        ("a,b\n1,2", "is not JSON"),
        ('{"N": 8, "y": [1]}', "not a standfast result"),
        ("[1]", "not a standfast result"),
        ("[" * 100_000, "not a standfast result"),
        ('{"format": 1, "kind": []}', "not a standfast result"),
        ('{"format": 2, "kind": "audit"}', "has format 2.*Upgrade"),
        ('{"format": 1, "kind": "survey"}', "'survey'.*Upgrade"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_is_no_result_is_refused(tmp_path, text, cause):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=rf"r\.json .*{cause}"):
        load(tmp_path / "r.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"trusted": "false"}, '"trusted" must be'),
        ({"reasons": ["It diverged."]}, '"trusted" must be'),
        ({"posterior": [{"quantity": "mu", "mean": "NA"}]}, 'row 1 of "posterior" .* "mean"'),
        ({"posterior": []}, "names 'mu'"),
    ],
)
def test_an_edit_that_would_mislead_is_refused(made, tmp_path, change, cause):
    (tmp_path / "r.json").write_text(to_json(made.audit(**change)))
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "r.json")
