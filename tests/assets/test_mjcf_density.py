import pytest

import vecrl
from tests.helpers import write_mjcf


@pytest.mark.parametrize(
    ("inside", "acts"),
    [
        ('<geom size=".1"/>', True),
        ('<geom size=".1" mass="2"/>', False),
        ('<geom size=".1" density="80"/>', False),
        ('<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/><geom size=".1"/>', False),
    ],
)
def test_a_density_that_weighs_nothing_gets_a_line(tmp_path, caplog, inside, acts):
    vecrl.load_asset(write_mjcf(tmp_path, f"<body><freejoint/>{inside}</body>"), density=500)
    assert ("density=500 has no effect" in caplog.text) != acts
