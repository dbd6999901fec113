import numpy as np
import torch
from sklearn.covariance import OAS

from pathcamp.backbones.encoder import TrunkOutput
from pathcamp.routing.image_key import ImageKey, Moments, threshold_of


def test_distances_are_those_of_scikit_learns_shrunk_gaussian_also_after_storage():
    torch.manual_seed(0)
    train, val = (torch.randn(300, 12) @ torch.randn(12, 12) + 5).split([100, 200])
    moments = Moments(12)
    for batch in train.split(32):
        moments.add(batch)
    key = ImageKey.restore(ImageKey.fit(moments).own_tensors(), 12)
    distances, far = (key.distances(TrunkOutput(None, each[:, None])) for each in (val, val + 20))
    np.testing.assert_allclose(distances**2, OAS().fit(train.double()).mahalanobis(val), rtol=1e-3)
    assert (distances > threshold_of(distances)).float().mean() <= 0.01
    assert (far > threshold_of(distances)).all()


def test_a_stray_tile_does_not_raise_the_threshold_and_a_background_class_does():
    torch.manual_seed(0)
    tissue = 20 + torch.randn(50) * 2
    assert threshold_of(torch.cat([tissue, torch.tensor([90.0])])) == threshold_of(tissue) < 30
    assert threshold_of(torch.cat([tissue, torch.full((10,), 90.0)]), most=40) == 90
    assert threshold_of(torch.linspace(10, 30, 50), most=31) == 31
