"""PyTorch, Grain and Keras, each in a process of its own, as a training script would run them."""

import importlib.metadata
import importlib.util
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import recordloom as rl
from support.numbered import write_numbered


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("data") / "d", 50, num_shards=3)


def run_script(body, path, tmp_path):
    script = tmp_path / "train.py"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    script.write_text(f"import sys\nimport recordloom as rl\nif __name__ == '__main__':\n{body}")
    done = subprocess.run(
        [sys.executable, script, path], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_torch_data_loader_with_workers(path, tmp_path):
    pytest.importorskip("torch")
    script = """
        import torch
        dataset = rl.load(sys.argv[1])
        dataset[0]
        for context in "fork", "spawn":
            batches = list(torch.utils.data.DataLoader(
                dataset, 8, shuffle=True, num_workers=2, collate_fn=dataset.collate_torch,
                multiprocessing_context=context,
            ))
            ids = torch.cat([batch["id"] for batch in batches])
            lengths = torch.cat([batch["tokens.length"] for batch in batches])
            print(sorted(ids.tolist()) == list(range(50)), torch.equal(lengths, ids * 7 % 11))
        print(batches[0]["tokens"].dtype, type(batches[0]["note"]).__name__)
        print(next(iter(torch.utils.data.DataLoader(dataset.select("id"), 3))))
        augmented = [
            example | {
                "tokens": example["tokens"].astype("uint16"),
                "image": torch.ones(3, 2, 2, dtype=torch.bfloat16, requires_grad=True),
            }
            for example in dataset[:3]
        ]
        batch = dataset.collate_torch(augmented, int64=True, pad_value={"tokens": -100})
        print(batch["image"].dtype, list(batch["image"].shape), batch["tokens"][0, 0])
    """
    assert run_script(script, path, tmp_path) == [
        "True True",
        "True True",
        "torch.int32 list",
        "{'id': tensor([0, 1, 2])}",
        "torch.bfloat16 [3, 3, 2, 2] tensor(-100)",
    ]


def test_a_grain_source_with_workers_and_a_checkpoint(path, tmp_path):
    if importlib.metadata.version("grain") == "0.2.11":
        pytest.skip("the last Grain for protobuf 4 cannot pass an empty array from a worker")
    script = """
        import grain
        from absl import flags
        flags.FLAGS.mark_as_parsed()
        dataset = rl.load(sys.argv[1])
        batches = grain.MapDataset.source(dataset).shuffle(0).batch(8, batch_fn=dataset.collate)
        print(sorted(n for batch in batches for n in batch["id"].tolist()) == list(range(50)))

        def iterator():
            sampler = grain.samplers.IndexSampler(50, shuffle=True, num_epochs=1, seed=0)
            source = rl.load(sys.argv[1])
            return iter(grain.DataLoader(data_source=source, sampler=sampler, worker_count=1))

        first, second = iterator(), iterator()
        seen = [int(next(first)["id"]) for _ in range(7)]
        second.set_state(first.get_state())
        print(sorted(seen + [int(example["id"]) for example in second]) == list(range(50)))
    """
    assert run_script(script, path, tmp_path) == ["True", "True"]


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_trains_alike_from_both_readers(path, tmp_path, monkeypatch, backend):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    monkeypatch.setenv("KERAS_BACKEND", backend)
    script = """
        import keras
        import numpy as np
        dataset = rl.load(sys.argv[1])
        options = dict(pad=10, as_supervised=("tokens", "id"))

        def trained(batches, **steps):
            inputs = {"tokens": keras.Input((10,)), "tokens.length": keras.Input(())}
            layer = keras.layers.Dense(1, kernel_initializer="zeros")
            model = keras.Model(inputs, layer(inputs["tokens"]))
            model.compile("sgd", "mae")
            model.fit(batches, epochs=2, shuffle=False, verbose=0, **steps)
            return model.get_weights()[0]

        batches = (batch for batch in dataset.batches(10, repeat=None, **options))
        first, second = trained(dataset.as_tf(10, **options)), trained(batches, steps_per_epoch=5)
        print(keras.backend.backend(), first.any(), np.allclose(first, second))
    """
    assert run_script(script, path, tmp_path) == [f"{backend} True True"]


@pytest.mark.parametrize("pad", [True, False, 12])
def test_collated_examples_equal_a_batch(path, pad):
    dataset = rl.load(path)
    collated, batch = dataset.collate(dataset[:9], pad=pad), next(dataset.batches(9, pad=pad))

    def same(ours, theirs):
        if isinstance(ours, dict):
            return ours.keys() == theirs.keys() and all(same(ours[k], theirs[k]) for k in ours)
        return ours.dtype == theirs.dtype and ours.tolist() == theirs.tolist()

    assert same(collated, batch)


def test_collating_refuses_an_example_that_was_changed(path):
    dataset = rl.load(path)
    changed = dataset[1] | {"tokens": np.array([0.5])}
    with pytest.raises(rl.ExampleError, match="feature 'tokens': expected shape"):
        dataset.collate([dataset[0], changed])
