"""The manual's recipe for TF-Ranking's files converts them."""

import re

import recordloom as rl
from recordloom import features as F
from support import DATA, ROOT, needs_data
from support.examples import field
from support.foreign import example, ints, save, strings
from support.values import plain


def converted(files, path):
    page = (ROOT / "docs" / "reference" / "foreign-files.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    names = {"rl": rl, "F": F}
    exec(next(block for block in blocks if "def convert_lists" in block), names)
    names["convert_lists"](files, path)
    return rl.load(path)


def test_it_keeps_each_document_with_its_query(tmp_path):
    documents = [
        field(1, example({"document_tokens": strings(*words), "relevance": ints(len(words))}))
        for words in ("ab", "c")
    ]
    record = b"".join(documents) + field(2, example({"query_tokens": strings("q")}))
    [found] = converted(save(tmp_path / "lists", [record]), tmp_path / "queries")
    assert plain(found) == {
        "query_tokens": b"q",
        "documents": {"document_tokens": [[b"a", b"b"], [b"c"]], "relevance": [2, 1]},
    }


@needs_data
def test_it_converts_a_real_file(tmp_path):
    [batch] = converted(DATA / "records" / "ranking_elwc.tfrecord", tmp_path).batches(32, pad=True)
    lengths = batch["documents"]["utility.length"]
    assert (len(lengths), lengths.sum()) == (27, 119)
