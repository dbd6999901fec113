import pytest

from pathcamp.backbones.backbone import Backbone
from pathcamp.backbones.hardware import Hardware
from pathcamp.backbones.pinning import pin
from pathcamp.settings import Compute


@pytest.fixture(scope="session")
def backbone(tiny_backbone):
    return Backbone(pin(tiny_backbone), Hardware.choose(Compute(precision="fp32")))
