import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests already run side by side

import pytest
from hypothesis import HealthCheck, settings

import edge
from export.probe import demo_samples

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        edge.load().stream(16_000)  # compiles the kernels once, before the workers start


@pytest.fixture(scope="session")
def model():
    return edge.load()


@pytest.fixture(scope="session")
def clip():
    """48 kHz mono: 8 s each of speech, music, a storm and speech over music; 2 s of silence."""
    samples = demo_samples()
    samples.flags.writeable = False
    return samples
