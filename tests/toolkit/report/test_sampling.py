import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.dataset import internals
from recordloom.report.stats.choose_records import Budget, draw
from support.pages import of_class, page_of, parse, ranges, report_of, text

FEATURES = F.FeaturesDict({"n": "int64", "filler": bytes})


def numbered(folder, count, filler=b"", **options):
    columns = {"n": np.arange(count), "filler": [filler] * count}
    rl.write(folder, {"train": columns}, features=FEATURES, **options)
    return rl.load(folder)


def numbers_in(sample):
    return FEATURES.decode_batch(sample.records)["n"]


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("budget", [Budget(500, 50_000, 10**8), Budget(500, 10**8, 10**8)])
def test_a_sample_is_spread_over_the_split_and_repeats(tmp_path, compression, budget):
    rows = internals(numbered(tmp_path, 20_000, num_shards=5, compression=compression)).source
    sample = draw(rows, budget)
    found = numbers_in(sample)
    assert (sample.total, sample.is_random, len(set(found))) == (20_000, True, 500)
    assert found.tolist() == sample.numbers.tolist() == sorted(found)
    assert np.bincount(found // 4000).min() > 70
    assert numbers_in(draw(rows, budget)).tolist() == found.tolist()


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
def test_a_large_compressed_split_is_read_in_part(tmp_path):
    files = numbered(tmp_path, 400, bytes(100_000), num_shards=2, compression="gzip").files
    sample = draw(internals(rl.load(files)).source, Budget(1000, 1_000_000, 1_000_000))
    assert (sample.total, sample.is_random, len(sample.records)) == (None, False, 10)


def test_the_page_says_when_it_sampled(tmp_path):
    splits = {"train": {"n": range(1000)}, "test": {"n": range(50)}}
    report = report_of(tmp_path, {"n": "int64"}, {"sample": 100}, **splits)
    page = parse(report.html)
    said = "Sampled. The figures for train come from 100 examples drawn at random."
    assert report.is_sampled and list(map(text, of_class(page, "sampled"))) == [said]
    assert ranges(page, "n")["Values"][1] == ["0", "24.5", "49"]
    for row in of_class(page, "rows")[0].find("tbody"):
        _, index, value = text(row).split()
        assert index == f"[{value}]"
    whole = rl.show(tmp_path / "data")
    assert not whole.is_sampled and not of_class(parse(whole.html), "sampled")


def test_a_slice_is_described_alone(tmp_path):
    page = parse(rl.show(numbered(tmp_path, 100)[10:20]).html)
    assert ranges(page, "n") == {"Values": [["10", "14.5", "19"]]}


def test_splits_past_the_limit_are_named(tmp_path):
    splits = {f"part{n}": {"n": [n, n + 1]} for n in range(10)}
    report = report_of(tmp_path, {"n": "int64"}, **splits)
    assert report.is_sampled and "2 further splits not read: part8, part9." in report.html


def test_a_thousand_features(tmp_path):
    columns = {f"f{n}": np.random.default_rng(n).random(50, np.float32) for n in range(1000)}
    columns["f999"][0] = np.nan
    report = report_of(tmp_path, dict.fromkeys(columns, "float32"), train=columns)
    assert len(of_class(parse(report.html), "feature")) == 1000
    assert len(report.html) < 2_000_000
    cell = parse(report._repr_html_())
    names = [text(feature.find(".//h3")) for feature in of_class(cell, "feature")]
    assert len(names) == 120 and "f999" in names and "120 of 1,000 features" in text(cell)


def test_huge_values_and_names_make_a_small_page(tmp_path):
    features = {
        "k" * 10_000: F.Text(),
        "words": F.Sequence(F.Text()),
        "numbers": F.Tensor(shape=(None,), dtype="int64"),
        "label": F.ClassLabel(num_classes=10**9),
    }
    example = dict(
        zip(
            features,
            ["é" * 2_000_000, list(map(str, range(50_000))), np.arange(10**6), 5],
            strict=True,
        )
    )
    report = report_of(tmp_path, features, train=[example] * 2)
    assert len(report.html) < 50_000
    assert "2,000,000" in report.html and "999,999" in report.html


def test_cards_stop_when_the_page_is_full(tmp_path):
    rows = [{"x": np.zeros(240_000, np.int16)}] * 14
    report = report_of(tmp_path, {"x": F.Audio(sample_rate=24_000)}, {"examples": 14}, train=rows)
    assert report.html.count("<audio") == 14
    cell = report._repr_html_()
    assert len(cell) < 1_500_000 and "12 examples left out to keep the page near 1 MB" in cell


def test_tensors_that_inflate_are_sampled_by_their_real_size(tmp_path):
    feature = F.Tensor(shape=(1_000_000,), dtype="uint8", encoding="zlib")
    report = report_of(tmp_path, {"x": feature}, train=[{"x": np.zeros(10**6, np.uint8)}] * 100)
    assert "come from 32 examples drawn at random" in report.html


@pytest.mark.parametrize(
    ("options", "shown", "note"),
    [
        ({"examples": 200}, 200, ""),
        ({"examples": 400}, 300, "300 of the 400 examples asked for: it has no more"),
        ({"examples": 200, "sample": 50}, 50, "only 50 were read; a larger sample gives more"),
    ],
)
def test_as_many_examples_as_asked_for_or_the_reason(tmp_path, options, shown, note):
    page = page_of(tmp_path, {"x": "int64"}, options, train={"x": range(300)})
    assert len(of_class(page, "rows")[0].findall("tbody/tr")) == shown
    notes = " ".join(map(text, of_class(page, "aside")))
    assert note in notes and bool(note) == bool(notes)


@pytest.mark.parametrize(
    "cut",
    [
        lambda ds: ds["train[50%:]"],
        lambda ds: ds["train[2shard]"],
        lambda ds: ds["train[10:20]+test[5:]"],
        lambda ds: ds["train"][20:80][7:][::-3],
        lambda ds: ds["test"][[9, 2]],
    ],
)
def test_a_part_of_a_split_shows_the_true_indices(tmp_path, cut):
    splits = {"train": {"x": range(100)}, "test": {"x": range(100, 110)}}
    rl.write(tmp_path, splits, features={"x": "int64"}, num_shards=3)
    whole = rl.load(tmp_path)
    rows = of_class(parse(rl.show(cut(whole)).html), "rows")[0].findall("tbody/tr")
    assert rows
    for caption, value in rows:
        split, index = text(of_class(caption, "note")[0]).removesuffix("]").split("[")
        assert whole[split][int(index)]["x"] == int(text(value))
