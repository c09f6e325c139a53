import pytest
from harness import data, xla


def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module):
        data.reseed(collector.name)


def pytest_collection_modifyitems(config, items):
    """The test of coverage goes last, and only into a run of everything."""
    last = [item for item in items if item.path.name == "test_coverage.py"]
    whole = config.args_source != config.ArgsSource.ARGS and not config.option.keyword
    items[:] = [item for item in items if item not in last] + (last if whole else [])


def pytest_runtest_setup(item):
    data.reseed(item.name)


def pytest_sessionfinish():
    xla.stop()
