import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from support import import_shifted
from udabench.devices import has_bfloat16
from udabench.memory import keep_freed_memory

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
keep_freed_memory()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Each test has an empty home, and an 80-column terminal."""
    monkeypatch.setenv("UDABENCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(params=["float32", "auto"])
def precision(request):
    """A value of the setting for each precision that this CPU has."""
    if request.param == "auto" and not has_bfloat16(torch.device("cpu")):
        pytest.skip("needs a CPU with bfloat16")
    return request.param


@pytest.fixture
def toy():
    """The suite `toy`: imported features of two domains, `a` and `b`."""
    import_shifted("toy")


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("UDABENCH_TEST_DATA")):
        pytest.skip("UDABENCH_TEST_DATA does not point to the real data")
    return Path(folder)


@pytest.fixture
def surf(real_data):
    """Office-Caltech10's SURF features, imported."""
    import udabench

    files = (real_data / "office-caltech10-surf").glob("*.mat")
    udabench.import_features("office-caltech10", "surf", {file.name.split("_")[0]: file for file in files})


@pytest.fixture
def office31(real_data):
    """Office-31's ResNet-50 features, imported."""
    import udabench

    files = {file.stem: file for file in (real_data / "office31-resnet50").glob("*.npz")}
    udabench.import_features("office31", "resnet50", files)
