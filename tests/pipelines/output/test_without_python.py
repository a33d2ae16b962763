"""`as_tf(portable=True)` and `serving_function`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from support.media import saved
from support.numbered import FEATURES, flat_ids, ids_of, write_numbered
from support.values import plain

service = tf.data.experimental.service

pytestmark = pytest.mark.filterwarnings("ignore:these files can only", "ignore:TFDS cannot read")

WORDS = T.Vocabulary(["<PAD>", "<UNK>", "red", "fox", "\N{FOX FACE}"])
PIXELS = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)

# It has TensorFlow alone. It answers one request from a SavedModel, and is then a service worker.
OTHER_PROCESS = """
import json, sys
sys.modules["recordloom"] = None
import tensorflow as tf
model, request, dispatcher = sys.argv[1:]
answer = tf.saved_model.load(model).signatures["serving_default"](
    examples=tf.constant([bytes.fromhex(request)])
)
service = tf.data.experimental.service
config = service.WorkerConfig(dispatcher, heartbeat_interval_ms=50)
workers = [service.WorkerServer(config) for _ in range(2)]
print(json.dumps({name: value.numpy().tolist() for name, value in answer.items()}), flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return rl.load(write_numbered(tmp_path_factory.mktemp("data") / "d", 103, num_shards=4))


@pytest.fixture(scope="module")
def captioned(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "d"
    features = {
        "id": "int64",
        "image": F.Image(shape=(None, None, 3)),
        "words": F.Sequence(F.Text()),
        "label": F.Text(),
    }
    rows = [
        {"id": n, "image": PIXELS[n % 5 :], "words": ["red", "hen", "fox"][: n % 4], "label": "fox"}
        for n in range(20)
    ]
    rl.write(path, {"train": rows}, features=features, num_shards=4, compression="gzip")
    return rl.load(path).transform(
        T.StringToIndex(WORDS, inputs={"strings": "label"}, outputs={"indices": "target"}),
        T.StringToIndex(
            WORDS,
            out_of_vocabulary="<UNK>",
            inputs={"strings": "words"},
            outputs={"indices": "ids"},
        ),
        T.Resize((4, 4)),
    )


@pytest.mark.parametrize(
    ("part", "size", "options"),
    [
        (lambda ds: ds["train[10%:80%]+train[:3]"], 8, {}),
        (lambda ds: ds[5:99:7], 4, {"pad": [4, 8], "truncate": True, "shard": (1, 2)}),
        (lambda ds: ds, 7, {"shard": (0, 5), "drop_remainder": True, "repeat": 3, "start": 3}),
        (lambda ds: rl.concat([ds[::3], ds[1::5]])[4::2], 5, {"select": ["id"]}),
        (lambda ds: ds[20:30], None, {"as_supervised": ("id", "id"), "start": 2}),
        (lambda ds: rl.concat([ds[50:53], ds[:2]]), None, {"select": ["tokens"]}),
        (lambda ds: ds[:0], 2, {"select": ["id"], "shuffle": True, "repeat": None, "epoch": 0}),
    ],
)
def test_a_portable_pipeline_gives_the_same_batches(dataset, part, size, options):
    portable, usual = (part(dataset).as_tf(size, portable=p, **options) for p in (True, False))
    assert portable.element_spec == usual.element_spec
    assert list(map(plain, portable)) == list(map(plain, usual))


def test_a_shuffle_follows_its_seed_and_holds_each_example_once(dataset):
    def pipeline(**options):
        return dataset.as_tf(10, portable=True, select=["id"], shuffle=True, **options)

    advancing = pipeline(seed=0)
    first, second = flat_ids(advancing), flat_ids(advancing)
    assert sorted(first) == sorted(second) == list(range(103))
    assert len({number // 26 for number in first[:10]}) > 1
    tf.random.set_seed(0)
    try:
        assert second != first == flat_ids(pipeline(seed=0)) != flat_ids(pipeline(seed=1))
        pinned = pipeline(seed=0, epoch=3, repeat=2)
    finally:
        tf.random.set_seed(None)
    both = flat_ids(pinned)
    assert both == flat_ids(pinned)
    assert both[:103] != both[103:] == flat_ids(pipeline(seed=0, epoch=4))
    parts = [flat_ids(pipeline(seed=0, shard=(host, 2))) for host in range(2)]
    assert sorted(parts[0] + parts[1]) == list(range(103))


def test_a_checkpoint_resumes_a_shuffle(dataset, tmp_path):
    options = {"portable": True, "select": ["id"], "shuffle": True, "seed": 0, "repeat": 2}
    first, second = (iter(dataset.as_tf(10, epoch=0, **options)) for _ in range(2))
    next(first)
    place = tf.train.Checkpoint(iterator=first).write(str(tmp_path / "place"))
    tf.train.Checkpoint(iterator=second).read(place)
    assert ids_of(second) == ids_of(first)


def test_a_file_that_lost_whole_records_is_an_error(tmp_path):
    dataset = rl.load(write_numbered(tmp_path / "d", 5))
    pipeline, file = dataset.as_tf(2, portable=True, select=["id"]), Path(dataset.files[0])
    file.write_bytes(file.read_bytes()[: len(next(dataset.records())) + 16])
    with pytest.raises(tf.errors.OpError, match="expected to contain 5 elements"):
        list(pipeline)


def test_loose_files_need_no_counting(dataset):
    loose = rl.load(dataset.files, features=FEATURES)
    assert flat_ids(loose.as_tf(10, portable=True, select=["id"])) == list(range(103))


class Doubled(T.Transform):
    needs = {"id": np.integer}  # noqa: RUF012
    makes = {"doubled": T.Like("id")}  # noqa: RUF012

    def apply(self, columns, ops):
        doubled = tf.numpy_function(lambda ids: ids * 2, [columns["id"]], tf.int64)
        return {"doubled": tf.ensure_shape(doubled, [None])}


class Negated(F.FeatureConnector):
    storage = F.Scalar("int64")

    def decode_example_np(self, stored):
        return -stored

    def decode_example(self, stored):
        return tf.numpy_function(np.negative, [stored], tf.int64)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda ds: ds.map(lambda e: {"x": 1}, features={"x": "int64"}), {}, "map"),
        (lambda ds: ds.filter(lambda e: e["id"] % 3 == 0), {}, "filter"),
        (lambda ds: ds.pack(16, ["tokens"]), {}, r"pack\(\) runs in Python"),
        (lambda ds: ds.windows("objects", size=2), {}, r"windows\(\) runs in Python"),
        (lambda ds: rl.concat([ds, ds.select("id")], missing="drop"), {}, "parts of this concat"),
        (lambda ds: ds[::-1], {}, "picks its rows"),
        (lambda ds: rl.mix([ds[:9], ds[9:]], weights=[1, 1]), {}, "mix"),
        (lambda ds: ds.transform(Doubled()), {}, "transform 'Doubled' calls Python"),
        (lambda ds: rl.load(ds.path, features={"id": Negated()}), {}, "feature 'id'"),
        (lambda ds: rl.load(ds.path, on_damage="skip"), {}, "on_damage"),
        (lambda ds: ds, {"bucket_by": "tokens"}, "bucket_by="),
        (lambda ds: ds, {"elastic": True, "shard": (0, 2)}, "elastic="),
        (lambda ds: ds, {"shuffle": True, "seed": 0, "start": 1}, "cannot resume"),
        (lambda ds: ds, {"portable": "yes"}, "portable must be True or False"),
    ],
)
@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
def test_what_cannot_be_a_graph_is_refused_by_name(dataset, change, options, message):
    with pytest.raises(rl.UsageError, match=message):
        change(dataset).as_tf(2, **{"portable": True} | options)


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("memory://portable", {}, "cannot open memory://"),
        (None, {"file_format": "array_record"}, "not a TFRecord file"),
        (None, {"record": "sequence_example"}, "feature list"),
    ],
)
def test_files_that_tensorflow_cannot_read_are_refused(tmp_path, path, options, message):
    with pytest.raises(rl.UsageError, match=message):
        rl.load(write_numbered(path or tmp_path, 3, **options)).as_tf(2, portable=True)


def test_serving_refuses_only_the_python_that_it_would_need(dataset):
    mapped = dataset.map(lambda e: {"x": 1}, features={"x": "int64"}, inputs=["note"]).transform(
        Doubled()
    )
    with pytest.raises(rl.UsageError, match="map"):
        mapped.serving_function(select=["x"])
    with pytest.raises(rl.UsageError, match="Doubled"):
        mapped.serving_function(select=["doubled"])
    records = list(dataset[:2].records())
    assert plain(mapped.serving_function(select=["id"])(records)) == {"id": [0, 1]}


def request_of(image, format="JPEG"):
    file = saved(image, format)
    features = F.FeaturesDict({"image": F.Scalar(bytes), "words": F.Sequence(F.Text())})
    return features.serialize_example({"image": file, "words": ["\N{FOX FACE}", "ox"]})


def test_pictures_in_requests(tmp_path):
    features = F.FeaturesDict({"image": F.Image(shape=(12, 16, 1))})
    rl.write(tmp_path, {"train": [{"image": PIXELS[..., :1]}]}, features=features)
    prepare, colour = rl.load(tmp_path).serving_function(), request_of(PIXELS)
    expected = features.deserialize_example_np(colour)["image"]
    np.testing.assert_array_equal(prepare([colour])["image"][0], expected)
    for request in request_of(PIXELS, "BMP"), request_of(PIXELS[1:]), request_of(PIXELS[1:], "PNG"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="PNG or JPEG file"):
            prepare([request])


def test_a_process_without_recordloom_serves_and_is_a_service_worker(captioned, tmp_path):
    options = {"select": ["resized", "ids"], "pad": 3}
    prepare, module = captioned.serving_function(**options), tf.Module()
    module.serve = tf.function(lambda examples: prepare(examples), prepare.input_signature)
    tf.saved_model.save(module, tmp_path, signatures=module.serve)
    records = list(captioned[:5].records())
    assert plain(prepare(records)) == plain(next(iter(captioned.as_tf(5, **options))))

    dispatcher, request = service.DispatchServer(), request_of(PIXELS)
    arguments = [tmp_path, request.hex(), dispatcher.target.partition("://")[2]]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OTHER_PROCESS, *arguments], **pipes) as other:
        try:
            answer = json.loads(other.stdout.readline())
            on_service = service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target)
            shuffled = {"portable": True, "shuffle": True}
            pipeline = captioned[1:].as_tf(2, pad=3, select=["id", "resized", "ids"], **shuffled)
            batches = list(pipeline.apply(on_service))
            pipeline = captioned.as_tf(4, select=["id"], epoch=0, repeat=2, **shuffled)
            epochs = list(pipeline.apply(on_service))
        finally:
            other.kill()
    assert answer == plain(prepare([request]))
    assert (answer["ids"], answer["ids.length"]) == ([[4, 1, 0]], [2])
    assert sorted(flat_ids(batches)) == list(range(1, 20))
    assert sorted(flat_ids(epochs)) == sorted([*range(20)] * 2)
    examples = list(captioned)
    for batch in batches:
        expected = captioned.collate([examples[n] for n in batch["id"].numpy()], pad={"ids": 3})
        np.testing.assert_array_equal(batch["ids"], expected["ids"])
        np.testing.assert_allclose(batch["resized"], expected["resized"], atol=1)
