"""Two workers of tf.distribute, each a process, on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest

import recordloom as rl
from recordloom import features as F

_WORKER = """
import json, sys, warnings
import tensorflow as tf
import recordloom as rl

strategy = tf.distribute.MultiWorkerMirroredStrategy()
index = strategy.cluster_resolver.task_id
small, large = (rl.load(path).select("id") for path in sys.argv[1:])
automatic = strategy.experimental_distribute_dataset
by_function = strategy.distribute_datasets_from_function

def ids(batch):
    return strategy.experimental_local_results(batch["id"])[0].numpy().tolist()

def with_policy(pipeline, name):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy[name]
    return automatic(pipeline.with_options(options))

ways = {
    "no seed": lambda: automatic(small.as_tf(40, shuffle=True)),
    "AUTO": lambda: with_policy(small.as_tf(40, shuffle=True, seed=1), "AUTO"),
    "large": lambda: with_policy(large.as_tf(40), "AUTO"),
    "shard=": lambda: automatic(small.as_tf(40, shuffle=True, seed=1, shard=(index, 2))),
    "function": lambda: by_function(
        lambda c: small.as_tf(40, shuffle=True, seed=1, shard=(c.input_pipeline_id, 2))
    ),
    "function, no seed": lambda: by_function(
        lambda c: small.as_tf(40, shuffle=True).shard(2, c.input_pipeline_id)
    ),
    "FILE": lambda: with_policy(large.as_tf(40), "FILE"),
}
results = {}
for name, way in ways.items():
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", rl.DataWarning)
        try:
            pipeline = way()
            passes = [[n for batch in pipeline for n in ids(batch)] for _ in range(2)]
        except tf.errors.OpError as error:
            passes = error.message
    results[name] = passes, [str(w.message) for w in said if w.category is rl.DataWarning]
print(json.dumps(results), flush=True)
strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), axis=None)  # Both end together.
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for name, size in ("small", 1), ("large", 5000):
        rows = [{"id": n, "data": bytes(size)} for n in range(400)]
        features = {"id": "int64", "data": F.Scalar(bytes)}
        rl.write(root / name, {"train": rows}, features=features, num_shards=4)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    with contextlib.ExitStack() as stack:
        workers = []
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            worker = subprocess.Popen(
                [sys.executable, "-c", _WORKER, root / "small", root / "large"],
                env=os.environ | {"TF_CONFIG": config, "no_grpc_proxy": "127.0.0.1"},
                stdout=subprocess.PIPE,
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        return [json.loads(worker.communicate(timeout=240)[0]) for worker in workers]


@pytest.mark.parametrize(
    "way", ["no seed", "AUTO", "large", "shard=", "function", "function, no seed"]
)
def test_the_workers_read_each_example_once_between_them(results, way):
    (first, said), (second, _) = (result[way] for result in results)
    for ours, theirs in zip(first, second, strict=True):
        assert len(ours) == 200
        assert sorted(ours + theirs) == list(range(400))
    assert (first[0] == first[1]) == (way == "large")
    assert ["give seed=" in message for message in said] == [True] * ("no seed" in way)


def test_sharding_by_file_is_refused(results):
    for result in results:
        assert "Did not find a shardable source" in result["FILE"][0]
