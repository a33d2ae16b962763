"""Random chains of operations give what the same chains give on a plain list."""

import itertools
import pickle
import random

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.values import plain_text

NAMES = ["ant", "bee", "cow", "doe"]


def features_with(names):
    return F.FeaturesDict(
        {
            "id": "int64",
            "group": "int32",
            "label": F.ClassLabel(names=names),
            "note": F.Text(optional=True),
            "image": F.Image(shape=(None, None, 1)),
            "steps": F.Sequence({"x": "float32", "tag": F.Text()}),
        }
    )


def example(number, names):
    size = number % 4
    return {
        "id": number,
        "group": number % 5,
        "label": names[number % len(names)],
        "note": None if number % 3 else f"né {number}",
        "image": [[[number % 200]] * (1 + number % 2)] * 2,
        "steps": {"x": [float(number + n) for n in range(size)], "tag": ["t"] * size},
    }


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Datasets with their examples: two with the same classes, and one with others."""
    folder, pairs = tmp_path_factory.mktemp("chains"), []
    for first, count, names in [(0, 41, NAMES[:3]), (100, 23, NAMES[:3]), (200, 17, NAMES[:0:-1])]:
        rows = [example(number, names) for number in range(first, first + count)]
        written = [row | {"image": np.array(row["image"], np.uint8)} for row in rows]
        path = folder / str(first)
        rl.write(path, {"train": written}, features=features_with(names), num_shards=3)
        pairs.append((rl.load(path), rows))
    return pairs


def named(dataset, examples):
    names = dataset.features["label"].names
    return [row | {"label": names[row["label"]]} for row in map(plain_text, examples)]


def unbatched(batches):
    for batch in map(plain_text, batches):
        for at in range(len(batch["id"])):
            yield row_of(batch, at)


def row_of(batch, at):
    return {
        name: row_of(column, at)
        if isinstance(column, dict)
        else (column[at] if batch.get(f"{name}.present", {at: True})[at] else None)
        for name, column in batch.items()
        if not name.endswith(".present")
    }


def index_list(dataset, rows, chance, stored):
    index = [chance.randrange(-len(rows), len(rows)) for _ in range(chance.randint(1, 40))]
    return dataset[index], [rows[at] for at in index]


def mask(dataset, rows, chance, stored):
    keep = [chance.random() < 0.8 for _ in rows]
    return dataset[np.array(keep)], list(itertools.compress(rows, keep))


def stepped(dataset, rows, chance, stored):
    part = slice(chance.choice([None, 1, -2]), None, chance.choice([1, 2, 3, -1, -2]))
    return dataset[part], rows[part]


def filtered(dataset, rows, chance, stored):
    unwanted, batched = chance.randrange(5), chance.random() < 0.5
    result = dataset.filter(lambda e: e["group"] != unwanted, inputs=["group"], batched=batched)
    return result, [row for row in rows if row["group"] != unwanted]


def unique(dataset, rows, chance, stored):
    firsts = {}
    for row in rows:
        firsts.setdefault((row["id"], row["label"]), row)
    return dataset.unique(on=["id", "label"]), list(firsts.values())


def replaced(dataset, rows, chance, stored):
    batched = chance.random() < 0.5
    result = dataset.map(lambda e: {"group": (e["group"] + 1) % 5}, batched=batched)
    return result, [row | {"group": (row["group"] + 1) % 5} for row in rows]


def some_pictures_changed(dataset, rows, chance, stored):
    def change(e):
        return {"image": 255 - np.array(e["image"], np.uint8)} if e["id"] % 2 else {}

    result = dataset.map(change, inputs=["id", "image"])
    return result, [row | plain_text(change(row)) for row in rows]


def added_inside(dataset, rows, chance, stored):
    result = dataset.map(
        lambda e: {"steps": {"y": e["steps"]["x"] * 2}},
        features={"steps/y": "float32"},
        inputs=["steps/x"],
    )
    doubled = ([x * 2 for x in row["steps"]["x"]] for row in rows)
    return result, [
        r | {"steps": r["steps"] | {"y": y}} for r, y in zip(rows, doubled, strict=True)
    ]


def back_to_stored_features(dataset, rows):
    extra = [name for name in dataset.features if name not in features_with(NAMES)]
    inside = ["steps/y"] * ("y" in dataset.features["steps"])
    rows = [{name: row[name] for name in features_with(NAMES)} for row in rows]
    rows = [row | {"steps": {n: row["steps"][n] for n in ("x", "tag")}} for row in rows]
    return (dataset.drop(extra + inside) if extra + inside else dataset), rows


def concatenated(dataset, rows, chance, stored):
    dataset, rows = back_to_stored_features(dataset, rows)
    parts = [(dataset, rows), chance.choice([*stored, (dataset, rows)])]
    chance.shuffle(parts)
    return rl.concat([part for part, _ in parts]), parts[0][1] + parts[1][1]


def mixed(dataset, rows, chance, stored):
    dataset, rows = back_to_stored_features(dataset, rows)
    other, others = chance.choice(stored)
    pairs = zip(rows, others, strict=False)
    return rl.mix([dataset, other]), [row for pair in pairs for row in pair]


def joined(dataset, rows, chance, stored):
    name = f"extra{len(dataset.features)}"
    if chance.random() < 0.5:
        table = {"group": [4, 2, 1, 0], name: ["e", "c", "b", "a"]}
        values = dict(zip(*table.values(), strict=True))
        result = dataset.join(table, on="group", missing="optional")
        return result, [row | {name: values.get(row["group"])} for row in rows]
    result = dataset.join(dataset[::-1].select({name: "image"}))
    return result, [row | {name: o["image"]} for row, o in zip(rows, rows[::-1], strict=True)]


OPERATIONS = [
    *(index_list, mask, stepped, filtered, unique, replaced, some_pictures_changed),
    *(added_inside, concatenated, mixed, joined),
]


def chain(stored, seed):
    chance = random.Random(seed)
    dataset, rows = chance.choice(stored)
    for operation in chance.choices(OPERATIONS, k=chance.randint(1, 6)):
        if rows:
            dataset, rows = operation(dataset, rows, chance, stored)
    return dataset, rows, chance


def in_any_order(rows):
    return sorted(rows, key=repr)


@pytest.mark.parametrize("seed", range(48))
def test_every_reader_gives_what_a_list_would(stored, seed, tmp_path):
    dataset, rows, chance = chain(stored, seed)
    assert len(dataset) == len(rows)
    assert named(dataset, dataset) == rows
    assert named(dataset, pickle.loads(pickle.dumps(dataset))) == rows
    some = [chance.randrange(len(rows)) for _ in rows[:5]]
    assert named(dataset, (dataset[at] for at in some)) == [rows[at] for at in some]
    assert named(dataset, unbatched(dataset.batches(7))) == rows
    parsed = map(dataset.features.deserialize_example_np, dataset.records())
    assert named(dataset, parsed) == rows
    assert [plain_text(e) for e in dataset.select({"t": "steps/tag"})] == [
        {"t": row["steps"]["tag"]} for row in rows
    ]
    hosts = [dataset.batches(4, shard=(host, 3)) for host in range(3)]
    assert named(dataset, unbatched(itertools.chain(*hosts))) == rows
    if rows:
        rl.write(tmp_path / "copy", dataset if dataset.splits else {"train": dataset})
        copy = rl.load(tmp_path / "copy")
        assert copy.features == dataset.features
        assert named(copy, copy) == rows


@pytest.mark.parametrize("seed", range(120, 144))
def test_a_shuffle_has_each_example_once_and_resumes_exactly(stored, seed):
    dataset, rows, chance = chain(stored, seed)
    # A mixture draws other examples of its larger part when it is shuffled.
    if "mix" in dataset.path:
        dataset = dataset[:]
    options = {"shuffle": True, "seed": seed, "repeat": 2}
    whole = [plain_text(batch) for batch in dataset.batches(5, **options)]
    assert in_any_order(named(dataset, unbatched(whole))) == in_any_order(rows * 2)
    batches = dataset.batches(5, **options)
    taken = list(itertools.islice(batches, chance.randint(0, len(whole))))
    rest = pickle.loads(pickle.dumps(dataset)).batches(5, **options, state=batches.state)
    assert [plain_text(batch) for batch in [*taken, *rest]] == whole


@pytest.mark.parametrize("seed", range(4))
def test_tf_data_gives_the_same_batches(stored, seed):
    tf = pytest.importorskip("tensorflow")
    dataset, _, _ = chain(stored, seed)
    options = {"shuffle": True, "seed": 1, "epoch": 1, "pad": True}
    tensors = dataset.as_tf(6, **options)
    found = [plain_text(tf.nest.map_structure(lambda t: t.numpy(), batch)) for batch in tensors]
    assert found == [plain_text(batch) for batch in dataset.batches(6, **options)]
