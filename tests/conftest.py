import pytest
from hypothesis import settings

import prunescope as ps
from scripts.tiny import save_tiny_smolvlm
from tests.samples import EXAMPLE

REAL_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return str(save_tiny_smolvlm(tmp_path_factory.mktemp("tiny-smolvlm")))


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
