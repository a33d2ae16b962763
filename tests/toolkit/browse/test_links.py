"""What a click on a class, a bar or a finding shows."""

import tempfile

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import recordloom as rl
from recordloom import features as F
from support.browsing import Visitor
from support.media import photo, saved
from support.pages import of_class, section, text
from support.schemas import schemas_with_cases


def bins(element):
    return [link.get("href") for each in of_class(element, "bins") for link in each.iter("a")]


def test_the_bars_of_a_histogram_share_out_the_examples(tmp_path):
    columns = {"tenths": [*(n / 10 for n in range(13)), np.nan], "whole": np.arange(14) ** 2}
    rl.write(tmp_path, {"train": columns}, features={"tenths": "float32", "whole": "int64"})
    visitor = Visitor(tmp_path)
    for path, count in ("tenths", 13), ("whole", 14):
        found = list(map(visitor.indices, bins(section(visitor.page("/summary"), path))))
        assert all(found) and np.concatenate(found).tolist() == list(range(count))


def test_classes_sizes_and_missing_values(pets_with_media):
    visitor = Visitor(pets_with_media)
    page = visitor.page("/summary")

    def links(path):
        return [link.get("href") for link in section(page, path).iter("a")]

    assert visitor.indices(links("label")[2]) == list(range(2, 60, 3))
    assert visitor.indices(links("objects/label")[2]) == list(range(3, 60, 4))
    assert visitor.indices(links("objects/box")[0]) == list(range(0, 60, 4))
    assert visitor.indices(links("weight")[0]) == list(range(0, 60, 7))
    assert visitor.indices(links("image")[1]) == list(range(1, 60, 2))
    assert visitor.indices(links("sound")[0]) == list(range(0, 60, 5))


def test_findings(tmp_path):
    corner = F.Sequence("float32")
    features = {
        "loss": F.Tensor(shape=(2,), dtype="float32"),
        "label": F.ClassLabel(names=["cat", "dog"]),
        "picture": bytes,
        "image/object/bbox": dict.fromkeys(["xmin", "ymin", "xmax", "ymax"], corner),
    }

    def row(n, xmax=(0.5,), **changes):
        box = {"xmin": [0.1], "ymin": [0.1], "xmax": list(xmax), "ymax": [0.5]}
        plain = {"loss": [n, 0], "label": 0, "picture": saved(photo(seed=n))}
        return plain | {"image/object/bbox": box} | changes

    train = [
        row(0),
        row(1, loss=[np.nan, 0]),
        row(2, label=1),
        row(3, picture=b"\xff\x00"),
        row(4, xmax=[0.05]),
        row(5, xmax=[1.5]),
        row(6, xmax=[]),
    ]
    test = [row(7, loss=[0, np.inf]), row(0), row(2)]
    rl.write(tmp_path, {"train": train, "test": test}, features=features)
    visitor = Visitor(tmp_path)
    found = [
        (text(link[0]), "split=test" in link.get("href"), visitor.indices(link.get("href")))
        for link in of_class(visitor.page("/summary"), "finding")
        if text(link[0]) != "constant"
    ]
    assert sorted(found) == [
        ("NaN", False, [1]),
        ("absent class", False, [2]),
        ("bad media", False, [3]),
        *(("impossible box", False, [n]) for n in (4, 5, 6)),
        ("infinite", True, [0]),
        ("overlap", True, [1]),
        ("overlap", True, [1, 2]),
    ]


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@settings(max_examples=8, phases=[Phase.generate])
@given(schemas_with_cases())
def test_with_any_schema_examples_open_and_links_find_some(drawn):
    features, cases = drawn
    with tempfile.TemporaryDirectory() as folder:
        rl.write(folder, {"train": [given for given, _ in cases]}, features=features)
        visitor = Visitor(folder)
        for index in visitor.indices():
            page = visitor.page("/example", index=index)
            assert not of_class(page, "faulty")
            for link in page.iterfind(".//a[@download]"):
                visitor.get(link.get("href"))
        links = [link.get("href") for link in visitor.page("/summary").iter("a")]
        for link in links[:: len(links) // 4 + 1]:
            assert visitor.indices(link), link


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_the_bars_of_complex_numbers_find_each_once(tmp_path, scale):
    rows = [{"z": scale * z} for z in (0j, 3 + 4j, -7.3j, 11.1 + 0j)]
    rl.write(tmp_path, {"train": rows}, features={"z": "complex128"})
    visitor = Visitor(tmp_path)
    links = {link.get("href") for link in visitor.page("/summary").iter("a")}
    found = [visitor.indices(link) for link in links if "real" in link]
    assert sorted(found) == [[0], [1], [2], [3]]


def test_nan_in_a_tensor_with_several_sizes_that_vary(tmp_path):
    rows = [{"x": np.full((n, 2), value)} for n, value in ((1, 1.0), (2, np.nan), (3, 2.0))]
    features = {"x": F.Tensor(shape=(None, None), dtype="float64")}
    rl.write(tmp_path, {"train": rows}, features=features)
    visitor = Visitor(tmp_path)
    assert visitor.indices(of_class(visitor.page("/summary"), "finding")[0].get("href")) == [1]
