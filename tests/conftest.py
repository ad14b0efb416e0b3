import os

import pytest
from hypothesis import HealthCheck, settings

# The tests run side by side, on tables too small to gain from threads.
os.environ.setdefault("POLARS_MAX_THREADS", "1")

settings.register_profile(
    "quick",
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "deep", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def seeds():
    """A part of so many seeds, or many more under the deep profile."""
    return lambda count: range(count * settings().max_examples // 100)
