import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from recordloom import features as F
from recordloom.report.stats.histograms import Measure, extent, histograms
from support.pages import balance, of_class, page_of, ranges, section, text


def test_range_missing_rate_and_balance_by_split(tmp_path):
    page = page_of(
        tmp_path,
        {"size": F.Scalar("float32", optional=True), "pet": F.ClassLabel(names=["cat", "dog"])},
        train={"size": [1.0, 2.0, None, 6.0], "pet": [0, 0, 0, 1]},
        test={"size": [10.0, 20.0], "pet": [1, -1]},
    )
    assert ranges(page, "size") == {"Values": [["1", "3", "6"], ["10", "15", "20"]]}
    missing = list(map(text, of_class(section(page, "size"), "missing")))
    assert missing == ["25% missing in train", "0% missing in test"]
    assert balance(page, "pet") == {"unlabelled": [0, 1], "cat": [3, 0], "dog": [1, 1]}
    assert "none missing" in text(section(page, "pet"))


def test_lengths_at_every_level(tmp_path):
    features = {
        "pages": F.Sequence({"words": F.Sequence(F.Text(optional=True)), "number": "int64"}),
        "frames": F.Tensor(shape=(None, 2), dtype="float32"),
        "grid": F.Tensor(shape=(None, None), dtype="uint8"),
    }
    first = [{"words": ["a", None, "ccc"], "number": 1}, {"words": ["dd"], "number": 3}]
    rows = [
        {"pages": first, "frames": np.ones((5, 2)), "grid": np.ones((2, 7))},
        {"pages": [], "frames": np.zeros((1, 2)), "grid": np.zeros((4, 1))},
    ]
    page = page_of(tmp_path, features, train=rows)
    assert ranges(page, "pages/words") == {
        "Characters": [["1", "2", "3"]],
        "Items in pages": [["0", "1", "2"]],
        "Items": [["1", "2", "3"]],
    }
    assert "25% missing" in text(section(page, "pages/words"))
    assert ranges(page, "pages/number") == {"Values": [["1", "2", "3"]]}
    assert ranges(page, "frames")["Length"] == [["1", "3", "5"]]
    assert ranges(page, "grid")["Size of axis 1"] == [["1", "4", "7"]]


@pytest.mark.parametrize(
    ("dtype", "values", "low", "high"),
    [
        ("uint64", [2**64 - 2, 2**64 - 1], f"{2**64 - 2:,}", f"{2**64 - 1:,}"),
        ("int64", [-(2**63), 2**63 - 1], f"{-(2**63):,}", f"{2**63 - 1:,}"),
        ("float64", [-1.7e308, 1.7e308, 1.7e308], "-1.7e+308", "1.7e+308"),
        ("float64", [1.00001, 1.00002], "1.00001", "1.00002"),
        ("float16", [np.nan, np.inf, -np.inf, 2, 3], "2", "3"),
        ("bfloat16", [0.5, 2], "0.5", "2"),
        ("complex64", [3 + 4j, 1j], "1", "5"),
    ],
)
def test_ranges_are_exact_for_every_dtype(tmp_path, dtype, values, low, high):
    page = page_of(tmp_path, {"x": dtype}, train=[{"x": value} for value in values])
    ([(found_low, _, found_high)],) = ranges(page, "x").values()
    assert (found_low, found_high) == (low, high)


def test_media_sizes_and_the_classes_of_masks(tmp_path):
    features = {
        "image": F.Image(shape=(None, None, 1)),
        "mask": F.LabeledImage(labels=["road", "sky"]),
        "sound": F.Audio(sample_rate=8000, lazy_decode=True),
        "clip": F.Video(),
    }
    rows = [
        {
            "image": np.zeros((10 * n, 20 * n), np.uint8),
            "mask": np.array([[0, 1, 1, 1]], np.uint8),
            "sound": np.zeros(4000 * n, np.int16),
            "clip": np.zeros((n, 4, 6, 3), np.uint8),
        }
        for n in (1, 3)
    ]
    page = page_of(tmp_path, features, train=rows)
    assert ranges(page, "image") == {
        "Width, pixels": [["20", "40", "60"]],
        "Height, pixels": [["10", "20", "30"]],
    }
    assert balance(page, "mask") == {"road": [2], "sky": [6]}
    assert ranges(page, "sound") == {"Seconds": [["0.5", "1", "1.5"]]}
    assert ranges(page, "clip") == {"Frames": [["1", "2", "3"]]}
    assert "Width, pixels always 6" in text(section(page, "clip"))


def measured(*parts):
    measure = Measure()
    for part in parts:
        measure.add(part)
    return measure


def test_splits_share_their_bins():
    measures = [measured([0, 0, 1], [1]), measured([3, 3])]
    drawn = histograms(measures, *extent(measures))
    assert [shares.tolist() for shares in drawn.shares] == [[0.5, 0.5, 0, 0], [0, 0, 0, 1]]


def test_a_far_outlier_does_not_flatten_the_histogram():
    measure = measured(np.linspace(0, 1, 1000), [1e9])
    drawn = histograms([measure], *extent([measure]))
    assert (drawn.left, drawn.right[:5], measure.high) == ("0", "≥ 0.9", 1e9)
    assert drawn.shares[0].min() > 0.01


@pytest.mark.filterwarnings("error")
@given(
    st.lists(
        arrays.arrays(
            st.shared(
                arrays.integer_dtypes()
                | arrays.unsigned_integer_dtypes()
                | arrays.floating_dtypes()
            ),
            st.integers(0, 120),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_every_finite_value_lands_in_a_bin(parts):
    measure, values = measured(*parts), np.concatenate(parts)
    finite = values[np.isfinite(values)]
    assert (measure.count, measure.nans) == (len(finite), np.isnan(values).sum())
    if len(finite):
        assert (measure.low, measure.high) == (finite.min().item(), finite.max().item())
        assert histograms([measure], *extent([measure])).shares[0].sum() == pytest.approx(1)


def test_bytes_turn_out_to_be_text_only_in_a_later_split(tmp_path):
    page = page_of(tmp_path, {"x": bytes}, train={"x": [b""] * 3}, test={"x": [b"a", b""]})
    assert balance(page, "x") == {"“”": [3, 1], "a": [0, 1]}
