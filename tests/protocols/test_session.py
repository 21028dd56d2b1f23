import pytest

from protocols import build_info, table
from protocols.errors import Code, RpcError
from protocols.session import API_VERSION, with_versions

ROBOT = f"the robot has API {API_VERSION}, release {build_info.VERSION}"


def unknown_method_error():
    with pytest.raises(RpcError) as raised:
        table.find("robot.fly")
    return raised.value


def test_an_unknown_methods_error_names_it_and_both_sides_versions():
    error = with_versions(unknown_method_error(), 68)
    assert error.code == Code.METHOD_NOT_FOUND
    assert error.message == f"unknown method 'robot.fly'; {ROBOT}; the client has API 68"


def test_an_error_that_passes_through_a_gateway_names_each_version_once():
    from_service = with_versions(unknown_method_error(), None)
    assert from_service.message.endswith(ROBOT)
    assert (
        with_versions(from_service, 68).message == with_versions(unknown_method_error(), 68).message
    )
