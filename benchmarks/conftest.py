import pytest

from benchmarks.results import Results

STAGES = {
    "main": "the GPU workloads that have targets, with the data on the device",
    "host": "the GPU fed from host memory",
    "breakdown": "the breakdown study on every device",
    "extra": "the other GPU workloads, and compile time",
    "slow": "GPU contenders that may hang or crash",
    "tuning": "the measurements behind the GPU's thresholds and choice of route",
    "cpu": "the CPU workloads, the command line, other shapes, routes and scaling",
}
RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser):
    parser.addoption("--results", metavar="FOLDER", help="where to save this machine's results")
    parser.addoption("--tiny", action="store_true", help="tiny workloads: checks accuracy only")
    parser.addoption(
        "--resume",
        metavar="DATE",
        help="leave out what was recorded since DATE, such as 2030-01-31T12:00:00Z",
    )


def pytest_configure(config):
    for stage, meaning in STAGES.items():
        config.addinivalue_line("markers", f"{stage}: {meaning}")
    config.stash[RESULTS] = Results(config.getoption("results"), config.getoption("tiny"))


def pytest_collection_modifyitems(config, items):
    """Most important first, so that a run cut short has lost the least."""
    if since := config.getoption("resume"):
        done = config.stash[RESULTS].recorded_since(since)
        items[:] = [item for item in items if result_key(item) not in done]
    items.sort(key=lambda item: [item.get_closest_marker(stage) is None for stage in STAGES])


def result_key(item):
    return item.callspec.id if hasattr(item, "callspec") else item.name.removeprefix("test_")


@pytest.fixture
def results(pytestconfig):
    return pytestconfig.stash[RESULTS]


@pytest.fixture
def tiny(pytestconfig):
    return pytestconfig.getoption("tiny")
