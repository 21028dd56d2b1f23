"""The base of everything that one actor sends another."""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(frozen_default=True)
class Message:
    """Each subclass is a frozen dataclass that prints as its name alone.

    Thespian may log a message that it carries, so that must show no secret.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, repr=False)(cls)

    def __repr__(self) -> str:
        return type(self).__name__
