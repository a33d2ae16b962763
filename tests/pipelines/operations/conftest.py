import itertools

import pytest

import recordloom as rl


@pytest.fixture
def dataset_of(tmp_path):
    """Writes examples, or a dict of them by split, and loads them."""
    numbers = itertools.count()

    def make(features, examples=None, splits=None, **options):
        path = tmp_path / f"dataset{next(numbers)}"
        rl.write(path, splits or {"train": examples}, features=features, **options)
        return rl.load(path)

    return make


@pytest.fixture
def counted(dataset_of):
    """A dataset whose only feature is `id`, from `first` on."""
    return lambda count, first=0, **options: dataset_of(
        {"id": "int64"}, {"id": range(first, first + count)}, **options
    )
