"""Joins the pieces of a sound clip. It holds one clip, so a new clip replaces an unfinished one."""

import base64

from actors.robot.arbiter import CommandRefusedError
from actors.runtime.rpc_messages import Caller
from protocols.errors import Code, RpcError
from protocols.robot import MAX_CLIP_BYTES, MAX_SOUND_S, Play, Refusal


class ClipBuffer:
    def __init__(self) -> None:
        self._sender: Caller | None = None
        self._samples = b""

    def add(self, piece: Play, sender: Caller) -> bytes | None:
        """The whole clip, if this piece is its last."""
        if piece.offset and (sender, piece.offset) != (self._sender, len(self._samples)):
            reason = "a piece of the clip is missing, or another clip has begun: send it again"
            raise CommandRefusedError(Refusal.BUSY, reason)
        try:
            samples = self._samples[: piece.offset] + base64.b64decode(piece.data, validate=True)
        except ValueError:
            raise RpcError(Code.INVALID_PARAMS, "robot.play: data is not base64") from None
        if len(samples) > MAX_CLIP_BYTES:
            raise RpcError(Code.INVALID_PARAMS, f"robot.play: a clip is at most {MAX_SOUND_S:g} s")
        if len(samples) % 2 and not piece.more:
            raise RpcError(Code.INVALID_PARAMS, "robot.play: the clip ends in half a sample")
        self._sender = sender
        self._samples = samples if piece.more else b""
        return None if piece.more else samples
