import pytest

from prunescope.app.page.server.bridge import private_storage
from prunescope.app.page.server.models import ModelHost


@pytest.fixture(scope="module")
def host(tiny_model):
    return ModelHost([tiny_model], "cpu", "float32")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder where uploads arrive."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    with private_storage():
        yield next(tmp_path.glob("*/served"))
