"""The errors that the client raises, besides those of `protocols.errors`."""

from protocols.errors import RpcError


class RefusedError(RpcError):
    """The robot refused a command. The message says why, such as who is driving."""


class AddressError(ValueError):
    """The arguments do not select exactly one robot, or a name, token or CA file is unusable.

    The message never quotes an address, because an address may contain a token.
    """
