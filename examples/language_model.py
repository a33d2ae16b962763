"""Trains a tiny language model on a packed mixture, and resumes it on another number of hosts.

Give it text files, each a source with a document on every line, or none to use made-up text. The
hosts take turns in one process, and the model is plain NumPy.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

import numpy as np

import recordloom as rl
from recordloom import features as F

LENGTH, GLOBAL_BATCH, STEPS = 128, 12, 60
END_OF_TEXT, VOCABULARY = 256, 257
CONTEXT, LEARNING_RATE = 4, 10


def made_up_sources():
    chance = random.Random(0)
    words = [["the cat", "a dog", "one bird"], ["sees", "follows"], ["the moon", "a river", "us"]]
    sentences = [" ".join(map(chance.choice, words)) + "." for _ in range(2000)]
    counts = [" ".join(map(str, range(chance.randint(2, 60)))) for _ in range(500)]
    return [sentences, counts]


def tokenize(example):
    return {"tokens": [*example["text"].encode(), END_OF_TEXT]}


def packed_mixture(sources, folder):
    """Each source gets an equal share of the tokens, however long its documents are."""
    parts = []
    for number, lines in enumerate(sources):
        path = folder / f"source{number}"
        rl.write(path, {"train": {"text": lines}}, features={"text": F.Text()})
        tokens = rl.load(path, split="train").map(
            tokenize, features={"tokens": F.Sequence("int32")}
        )
        parts.append(tokens.pack(LENGTH, ["tokens"], overlong="split"))
    return rl.mix(parts, repeat_small=True)


def loss_and_gradient(weights, batch):
    """Sums over a batch, and its number of targets. Each token of the context adds logits."""
    tokens, positions = batch["tokens"].ravel(), batch["tokens_positions"].ravel()
    # Neither padding nor the first token of a document is a target.
    targets = np.flatnonzero(positions > 0)
    distances = np.arange(1, CONTEXT + 1)[:, None]
    # A token sees only its own document.
    context = np.where(positions[targets] >= distances, tokens[targets - distances], END_OF_TEXT)
    rows = context + (distances - 1) * VOCABULARY
    logits = weights[rows].sum(axis=0)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors = odds / odds.sum(axis=1, keepdims=True)
    right = np.arange(len(targets)), tokens[targets]
    loss = -np.log(errors[right]).sum()
    errors[right] -= 1
    seen, gradient = np.unique(rows), np.zeros_like(weights)
    gradient[seen] = (seen[:, None, None] == rows).any(axis=1) @ errors
    return loss, gradient, len(targets)


def train(dataset, weights, *, hosts, steps, state=None):
    """The new weights, the loss of each step, and the state of the readers."""
    options = {"shuffle": True, "seed": 0, "repeat": None, "drop_remainder": True, "state": state}
    readers = [
        dataset.batches(GLOBAL_BATCH // hosts, shard=(host, hosts), elastic=True, **options)
        for host in range(hosts)
    ]
    losses = []
    for _ in range(steps):
        results = [loss_and_gradient(weights, next(reader)) for reader in readers]
        loss, gradient, count = map(sum, zip(*results, strict=True))
        weights = weights - LEARNING_RATE * gradient / count
        losses.append(loss / count)
    return weights, losses, readers[0].state


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="UTF-8 text, a document on each line")
    sources = [file.read_text("utf-8-sig").splitlines() for file in parser.parse_args().files]
    with tempfile.TemporaryDirectory() as folder:
        dataset = packed_mixture(sources or made_up_sources(), Path(folder))
        print(f"An epoch has {len(dataset):,} rows of {LENGTH} tokens")
        if len(dataset) < GLOBAL_BATCH:
            parser.error(f"a batch takes {GLOBAL_BATCH} rows; give more text")

        weights = np.zeros((CONTEXT * VOCABULARY, VOCABULARY))
        weights, early, state = train(dataset, weights, hosts=2, steps=STEPS // 2)
        print(f"On 2 hosts, the loss went from {early[0]:.3f} to {early[-1]:.3f}")
        checkpoint = json.dumps(state)

        for hosts in (3, 2):
            _, late, _ = train(
                dataset, weights, hosts=hosts, steps=STEPS // 2, state=json.loads(checkpoint)
            )
            print(f"Resumed on {hosts} hosts, it ended at {late[-1]:.6f}")


if __name__ == "__main__":
    main()
