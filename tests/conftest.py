import pytest

import ivstack
from benchmarks.harness import Serve


@pytest.fixture(scope="session")
def census():
    return ivstack.census80()


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A real `ivstack serve` with two worker processes."""
    with Serve(tmp_path_factory.mktemp("service")) as serve:
        yield serve


@pytest.fixture
def api(service):
    return service.api
