import pytest

from tests.pretend_cuda.taped import taped_cards


@pytest.fixture
def cards():
    with taped_cards(2) as cards:
        yield cards
