import pytest
from harness import data, xla


def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        data.reseed(collector.name)


def pytest_runtest_setup(item):
    data.reseed(item.name)


def pytest_sessionfinish():
    xla.stop()
