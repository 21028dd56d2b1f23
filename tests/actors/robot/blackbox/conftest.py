import pytest

from tests.support.black_box import recorded_duck, saved


@pytest.fixture(scope="session")
def fall(tmp_path_factory):
    """The recording of a long walk that ends in a fall. Its checkpoint is mid-walk."""
    duck = recorded_duck(tmp_path_factory.mktemp("duck")).stand()
    duck.drive(30, vx=0.04, vyaw=0.4)
    duck.drive(2, vx=0.1)
    duck.body.shove(1.2, 0)
    duck.until(lambda: saved(duck))
    return saved(duck)[0].path
