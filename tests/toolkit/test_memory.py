"""The commands hold a few records at a time, whatever those decode to."""

import zlib

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.capped import run_capped

MASK = F.Tensor(shape=(None, 512), dtype="uint8", encoding="zlib")


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    """600 MB of masks. The first, the middle and the last, which `show` tries, are tiny."""
    folder = tmp_path_factory.mktemp("masks")
    tiny, large = (zlib.compress(bytes(512 * height)) for height in (1, 2048))
    rows = [{"x": large if at % 300 else tiny} for at in range(601)]
    rl.write(folder / "bytes", {"train": rows}, features={"x": bytes})
    return str(folder / "bytes" / "*.tfrecord*")


@pytest.mark.parametrize(
    "call",
    [
        "assert rl.verify(path, features=features)",
        "assert rl.show(path, features=features).is_sampled",
    ],
)
def test_masks_that_inflate(masks, call):
    outcome = run_capped(call, setup=f"path, features = {masks!r}, {{'x': F.{MASK!r}}}")
    assert outcome.error is None and outcome.added_megabytes < 250


def test_a_report_of_tiny_records_and_then_large_ones(tmp_path):
    path = str(tmp_path / "data")
    rl.write(path, {"train": [{"x": b"x"}] * 10}, features={"x": bytes})
    rl.write(path, {"train": [{"x": bytes(200_000)}] * 1000}, features={"x": bytes}, mode="append")
    outcome = run_capped(f"rl.show({path!r})")
    assert outcome.error is None and outcome.added_megabytes < 200


def test_the_limit_on_a_batch_counts_against_single_records(tmp_path):
    rows = [{"x": np.zeros((height, 512), np.uint8)} for height in [*[10] * 50, 100]]
    rl.write(tmp_path / "data", {"train": rows}, features={"x": MASK})
    limits = rl.Limits(batch_bytes=20_000)
    (problem,) = rl.verify(tmp_path / "data", limits=limits).problems
    assert problem.record == 50 and "batch_bytes" in problem.reason
    findings = rl.show(tmp_path / "data", limits=limits).findings
    assert [finding.kind for finding in findings].count("unreadable") == 1
