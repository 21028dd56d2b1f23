"""Turns a message into bytes for another actor, and back.

pickle looks a class up through the import system each time, at both ends. In a process that has
just woken, that takes longer than all the rest. So a message travels as a name and its fields.
"""

import pickle
from functools import cache

from actors.runtime.class_loader import resolve
from protocols.actor_messages import Message

_class_named = cache(resolve)


def encode(sender: str, message: object) -> bytes:
    if isinstance(message, Message):
        kind = type(message)
        return pickle.dumps((sender, f"{kind.__module__}.{kind.__name__}", message.pack()))
    return pickle.dumps((sender, None, message))


def decode(frame: bytes) -> tuple[str, object]:
    """The sender and the message."""
    sender, name, contents = pickle.loads(frame)
    return sender, _class_named(name).unpack(contents) if name else contents
