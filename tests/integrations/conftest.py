import pytest

from memr3 import Memory


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def memory():
    with Memory(embeddings=None) as store:
        for user, city in ("ana", "Porto"), ("ben", "Leeds"), ("7", "Oslo"), (None, "Lima"):
            message = {"id": "home", "speaker": "user", "time": "2024-03-02T10:00"}
            store.add([{**message, "text": f"I live in {city}."}], user=user)
        yield store
