import numpy as np
import torch
from sklearn.covariance import OAS

from pathcamp.routing.image_key import ImageKey, Moments


def test_distances_are_those_of_scikit_learns_shrunk_gaussian_also_after_storage():
    torch.manual_seed(0)
    train, val = (torch.randn(300, 12) @ torch.randn(12, 12) + 5).split([100, 200])
    moments = Moments(12)
    for batch in train.split(32):
        moments.add(batch)
    key = ImageKey.restore(ImageKey.fit(moments, val).own_tensors(), 12)
    np.testing.assert_allclose(key.distances(val) ** 2, OAS().fit(train.double()).mahalanobis(val), rtol=1e-3)
    assert (key.distances(val) > key.threshold).float().mean() <= 0.01
    assert (key.distances(val + 20) > key.threshold).all()
