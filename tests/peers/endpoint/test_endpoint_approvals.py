"""A call that its own user must approve goes on by itself at an endpoint too."""

import pytest

from harness.endpoint import scenarios_of
from harness.servers import SERVERS
from interop import test_approvals

globals().update(scenarios_of(test_approvals))
user = test_approvals.user


@pytest.fixture(scope="module")
def gateway(start_endpoint):
    return start_endpoint(test_approvals.POLICY, share=True)


@pytest.fixture(params=SERVERS)
def server(request):
    return request.param
