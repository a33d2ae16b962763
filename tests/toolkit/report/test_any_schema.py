import tempfile

import pytest
from hypothesis import given, settings

import recordloom as rl
from support.pages import of_class, parse
from support.schemas import schemas_with_cases


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=100)
@given(schemas_with_cases())
def test_every_feature_and_example_is_on_the_page(drawn):
    features, cases = drawn
    with tempfile.TemporaryDirectory() as folder:
        rl.write(folder, {"train": [given for given, _ in cases]}, features=features)
        report = rl.show(folder)
    page = parse(report.html)
    assert "unreadable" not in [finding.kind for finding in report.findings]
    assert len(of_class(page, "feature")) == _leaves(features.shape)
    shown = of_class(page, "card") or of_class(page, "rows")[0].find("tbody")
    assert len(shown) == len(cases)


def _leaves(shape):
    return sum(map(_leaves, shape.values())) if isinstance(shape, dict) else 1
