import pytest
from hypothesis import settings

import prunescope as ps
from scripts.tiny import FAMILIES, save_tiny
from tests.samples import EXAMPLE

REAL_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return str(save_tiny("smolvlm", tmp_path_factory.mktemp("tiny-smolvlm")))


@pytest.fixture(scope="session")
def tiny(tiny_model):
    return ps.Inspector(tiny_model, device="cpu")


@pytest.fixture
def fresh(tiny):
    """The tiny model with nothing cached."""
    tiny._runner.cache.clear()
    return tiny


@pytest.fixture(scope="session")
def real():
    return ps.Inspector(REAL_MODEL, device="cpu")


@pytest.fixture(params=["tiny", pytest.param("real", marks=pytest.mark.real_weights)])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def examples():
    return {kind: ps.load(path) for kind, path in EXAMPLE.items()}


@pytest.fixture(scope="session", params=FAMILIES)
def family(request, tmp_path_factory):
    """A tiny model of each family, opened from a folder as a user's would be."""
    folder = save_tiny(request.param, tmp_path_factory.mktemp(request.param))
    return ps.Inspector(folder, device="cpu")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests that share something slow to start in one worker."""
    for item in items:
        shared = [mark for mark in ("browser", "real_weights") if item.get_closest_marker(mark)]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.path.stem))
