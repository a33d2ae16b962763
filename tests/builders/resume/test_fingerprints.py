"""The digests that decide whether saved work may be used."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

import recordloom as rl
from recordloom.builders.resume import fingerprints
from recordloom.builders.resume.fingerprints import digest


class Counted:
    visits = 0

    def __reduce__(self):
        Counted.visits += 1
        return Counted, ()


@pytest.mark.parametrize("holder", [list, set, lambda values: SimpleNamespace(values=values)])
def test_what_many_values_share_is_gone_through_once(holder):
    shared = holder([Counted() for _ in range(50)])
    Counted.visits = 0
    digest([SimpleNamespace(context=shared) for _ in range(50)])
    assert Counted.visits == 50


def test_a_digest_follows_values_and_not_their_identity():
    def shared(last):
        return SimpleNamespace(names=[*range(99), last], kinds={"a", "b"}, array=np.arange(3))

    one = shared(0)
    assert digest([one, one]) == digest([one, copy.deepcopy(one)])
    assert digest([one, one]) != digest([one, shared(1)])
    assert digest([np.array([1]), np.array([2])]) != digest([np.array([1]), np.array([1])])


def test_a_value_that_holds_itself_never_matches():
    value = SimpleNamespace()
    value.itself = value
    assert digest(value) != digest(value)


def test_planning_an_import_is_linear_in_its_columns(tmp_path, monkeypatch):
    visits, visit = [], fingerprints._Pickler.persistent_id

    def counting(pickler, value):
        visits[-1] += 1
        return visit(pickler, value)

    monkeypatch.setattr(fingerprints._Pickler, "persistent_id", counting)
    for columns in (20, 200):
        source = tmp_path / f"{columns}.csv"
        names = [f"p{i}" for i in range(columns)]
        source.write_text(",".join(names) + "\n" + ",".join("1" * columns))
        visits.append(0)
        rl.import_dataset(source, tmp_path / str(columns))
    assert visits[1] <= 10 * visits[0]
