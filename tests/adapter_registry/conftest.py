import pytest

from pathcamp_registry import Registry


@pytest.fixture
def settings(empty_settings):
    return empty_settings()


@pytest.fixture
def registry(settings):
    with Registry(settings) as registry:
        yield registry
