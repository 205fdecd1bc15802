import pytest

from runner.guide import Guide
from runner.page import GUIDES


@pytest.fixture
def guide(request, tmp_path):
    """The guide that the test's file is named after: test_first_server.py gets first-server.md."""
    name = request.path.stem.removeprefix("test_").replace("_", "-")
    guide = Guide(GUIDES / f"{name}.md", tmp_path)
    yield guide
    guide.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fails a test that passed without reaching the end of its guide."""
    result = yield
    guide = item.funcargs.get("guide")
    if guide and guide.remaining:
        pytest.fail(f"the test stopped before {guide.remaining[0].place}")
    return result
