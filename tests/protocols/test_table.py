import subprocess
import sys

from protocols import table


def test_a_fresh_table_finds_every_row_by_its_name_and_nothing_else():
    for rows in (table.METHODS, table.EVENTS):
        fresh = type(rows)(rows._kind)
        assert [fresh[name].name for name in fresh] == list(fresh)
        assert not any(name in fresh for name in ("", "robot", "robot.fly", "fly.robot"))


def test_a_look_up_loads_only_its_own_namespace():
    script = (
        "import sys; from protocols import table\n"
        "table.METHODS['tof.stream']; table.METHODS.get('no.such')\n"
        "print(*(name for name in table.NAMESPACES if f'protocols.{name}' in sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tof\n"
