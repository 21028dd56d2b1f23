"""Reading the CPU's temperature and throttling from sysfs."""

from ducklib import cpu_sensors
from protocols.services import Layout


def test_the_cpu_is_reported_only_where_sysfs_has_it(root):
    layout = Layout(root)
    assert cpu_sensors.cpu_temp_c(layout) is cpu_sensors.cpu_throttle(layout) is None
    (root / "sys/class/thermal/thermal_zone0").mkdir(parents=True)
    (root / "sys/class/thermal/thermal_zone0/temp").write_text("48750\n")
    assert cpu_sensors.cpu_temp_c(layout) == 48.75
