import numpy as np
import pytest

from recordloom import features as F
from recordloom.pipelines.decoded_size import when_decoded


@pytest.mark.parametrize("shape", [(1000, 1000), (None, 1000)])
def test_a_short_tensor_proto_may_fill_a_large_shape(shape):
    features = F.FeaturesDict({"x": F.Tensor(shape=shape, dtype="int32", encoding="tensor_proto")})
    assert when_decoded(features).of(np.array([30]))[0] >= 4_000_000
