import pytest

from logit_spark.readers import files


@pytest.fixture(autouse=True)
def on_driver(monkeypatch):
    """Spark Connect, if the tests run on it, shares this disk."""
    monkeypatch.setattr(files, "is_on_driver", lambda path: True)
