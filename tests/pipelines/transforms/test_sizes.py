"""Transforms take memory and time in step with what they are given."""

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.pipelines import feature_paths
from support.capped import run_capped


@pytest.fixture
def frames(tmp_path):
    rows = [{"u": np.ones((10_000, 1), np.float32)}] * 2
    features = {"u": F.Tensor(shape=(None, 1), dtype="float32")}
    return rl.write(tmp_path / "frames", {"train": rows}, features=features).path


def test_a_splice_of_80_gigabytes_is_refused_before_it_is_made(frames):
    outcome = run_capped(f"""
        splice = rl.transforms.SpliceFrames("Append(u, Const(0, 1000000))")
        next(iter(rl.load({frames!r}).transform(splice).batches(2)))
    """)
    assert outcome.error == "LimitError" and "batch_bytes" in outcome.message
    assert outcome.added_megabytes < 100


@pytest.mark.parametrize("reader", ["batches", "as_tf"])
def test_both_readers_hold_a_splice_to_the_limit(frames, reader):
    def read(limit):
        dataset = rl.load(frames, limits=rl.Limits(batch_bytes=limit))
        spliced = dataset.transform(T.SpliceFrames("Append(u, Const(0, 9))"))
        return next(iter(getattr(spliced, reader)(2, pad=True)))["spliced"]

    assert read(2_000_000).shape == (2, 10_000, 10)
    with pytest.raises(Exception, match=r"output would .*batch_bytes"):
        read(300_000)


def test_the_gaps_of_a_vocabulary_take_no_memory():
    outcome = run_capped("""
        rl.transforms.JoinMaskedPredictions(
            predictions="p", masks="m", vocabularies=[{"a": 2**40}], output_vocabulary=["a"]
        )
    """)
    assert outcome.error is None


def test_a_chain_goes_through_the_features_once(tmp_path, monkeypatch):
    names = [f"w{n}" for n in range(100)]
    rl.write(
        tmp_path / "d", {"train": [dict.fromkeys(names, "a")]}, features=dict.fromkeys(names, str)
    )
    visited, below = [], feature_paths._below
    monkeypatch.setattr(
        feature_paths, "_below", lambda feature: visited.append(feature) or below(feature)
    )
    masks = [
        T.StringToMask(["a"], inputs={"strings": n}, outputs={"masks": f"{n}_"}) for n in names
    ]
    assert rl.load(tmp_path / "d").transform(*masks)[0]["w99_"] == 1
    assert len(visited) < 5 * len(names)
