import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recordloom.pipelines.transforms import Vocabulary
from recordloom.records.errors import DataWarning, NotFoundError, UsageError


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", /, **options):
        (tmp_path / "words.csv").write_bytes(text.encode(encoding))
        return Vocabulary.from_csv(tmp_path / "words.csv", **options)

    return read


def test_a_vocabulary_is_a_mapping():
    vocabulary = Vocabulary({"b": 4, "a": 1, "also": 1}, additional_tokens="<PAD>, a")
    assert vocabulary == {"b": 4, "a": 1, "also": 1, "<PAD>": 5}
    assert (len(vocabulary), vocabulary.size, vocabulary.pad_index) == (4, 6, 5)
    assert (vocabulary[b"b"], vocabulary.word(1), b"\xff" in vocabulary) == (4, "a", False)
    assert pickle.loads(pickle.dumps(vocabulary)) == vocabulary
    with pytest.raises(UsageError, match="no word at index 2"):
        vocabulary.word(2)


@pytest.mark.parametrize(
    "words",
    [[], "abc", {"a", "b"}, ["a", "a"], ["a", 1], {"a": -1}, {"a": 1.0}, [b"\xff"], ["\ud800"], 3],
)
def test_bad_words_are_refused(words):
    with pytest.raises(UsageError):
        Vocabulary(words)


def test_counting():
    data = [["c", "b", None], [b"c", "a", "<UNK>"], "b", "c", "d"]
    assert list(Vocabulary.from_data(data)) == ["c", "b", "<UNK>", "a", "d"]
    assert list(Vocabulary.from_data(data, min_count=2)) == ["c", "b"]
    assert list(Vocabulary.from_data(data, max_size=2, special_tokens=["<UNK>"])) == ["<UNK>", "c"]


def test_counting_one_feature_of_examples():
    examples = [{"text/all": {"tokens": ["a", "b"]}, "n": 1}, {"text/all": [{"tokens": ["b"]}]}]
    assert list(Vocabulary.from_data(examples, "text/all/tokens")) == ["b", "a"]
    for feature in (None, "text", "n"):
        with pytest.raises(UsageError):
            Vocabulary.from_data(examples, feature)


@given(
    st.lists(st.text() | st.sampled_from(["word", "\ufeff", "\r", ' "']), min_size=1, unique=True)
)
def test_any_words_are_saved_exactly(words):
    Vocabulary(words).save("memory://words.csv")
    assert list(Vocabulary.from_csv("memory://words.csv").items()) == [
        (word, index) for index, word in enumerate(words)
    ]


@pytest.mark.parametrize(
    "text",
    [
        'word,index\nNA,0\n"a,b",1\n 7,2\n',
        'NA,0\n"a,b",1\n 7,2',
        '\ufeff"Word","Index"\r\nNA,0\r\n\r\n"a,b", 1\r\n,\r\n 7,2.0\r\n',
        ',word,count,index\n5,NA,9,0\n6,"a,b",8,1\n7, 7,,2\n',
        "word;index;\rNA;0;\ra,b;1;\r 7;2;\r",
        "\nindex\tword\n0\tNA\n1\ta,b\n2\t 7\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == {"NA": 0, "a,b": 1, " 7": 2}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("word,index\n", "found none"),
        ("word,index\na,0\nb\n", "line 3"),
        ("word,index\na,b,1\n", "line 2"),
        ("word,index\n1,000,5\n", "line 2"),
        ("word,index\na,1.5\n", "line 2"),
        ("word,index\na,1.000\n", "line 2"),
        ("word,count\na,10\n", "line 1"),
        ('word,index\n",0\na,1\n', "not valid CSV"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, text, says):
    with pytest.raises(UsageError, match=says):
        read(text)


def test_the_last_row_of_a_word_wins_with_a_warning(read):
    with pytest.warns(DataWarning, match="line 3 moves 'a' from index 0 to 2"):
        assert read("a,0\nb,1\na,2\n") == {"a": 2, "b": 1}


def test_encodings_and_missing_files(read, tmp_path):
    assert read("né,0", "cp1252", encoding="cp1252") == {"né": 0}
    with pytest.raises(UsageError, match="encoding="):
        read("né,0", "cp1252")
    with pytest.raises(NotFoundError):
        Vocabulary.from_csv(tmp_path / "absent.csv")
    with pytest.raises(NotFoundError):
        Vocabulary(["a"]).save(tmp_path / "absent" / "words.csv")
