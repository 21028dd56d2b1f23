"""Generates malformed WebRTC signalling, by making seeded random changes to a valid exchange."""

import json
import random

CANDIDATE = "candidate:1 1 udp 2113937151 127.0.0.1 9 typ host"
WORDS = ("", "0", "-1", "9" * 30, "1e9", "x", "\x00", "é", "a=b:c/d;e", "sendrecv", "active")
VALUES = (None, True, -1, 1e308, "", "\ud800", "x" * 5000, [], {}, [[[[{}]]]], "answer", "mediad")


class SignallingFuzzer:
    def __init__(self, seed, answer):
        self._random = random.Random(seed)
        self._answer = answer

    def messages(self, session):
        peer = {"type": "peer", "sessionId": session}
        answer = peer | {"sdp": {"type": "answer", "sdp": self._lines(self._answer)}}
        others = [
            answer,
            peer | {"ice": {"candidate": CANDIDATE, "sdpMLineIndex": 0}},
            peer | {"ice": {"candidate": self._words(CANDIDATE)}},
            {"type": "list"},
            {"type": "setPeerStatus", "roles": ["listener"], "meta": {}},
            {"type": "startSession", "peerId": "mediad", "media": False},
            {"type": "endSession", "sessionId": session},
        ]
        chosen = [self._damaged(each) for each in self._random.choices(others, k=5)]
        chosen.insert(self._random.choice((0, 0, 0, 2)), json.dumps(answer))
        return chosen

    def _damaged(self, message):
        text = json.dumps(message)
        damage = self._random.random()
        if damage < 0.15:
            return text[: self._random.randrange(len(text))]
        return json.dumps(self._member(message)) if damage < 0.6 else text

    def _member(self, value):
        if not isinstance(value, dict) or not value or self._random.random() < 0.1:
            return self._random.choice(VALUES)
        key = self._random.choice(list(value))
        return value | {key: self._member(value[key])}

    def _lines(self, sdp):
        lines = sdp.splitlines()
        for _ in range(self._random.randint(1, 4)):
            at, other = self._random.randrange(len(lines)), self._random.choice(lines)
            changes = ([], [lines[at], other], [self._words(lines[at])])
            lines[at : at + 1] = self._random.choice(changes)
        return "\r\n".join(lines)

    def _words(self, line):
        """Corrupts one word. No replacement is a valid address, so no other host is ever named."""
        words = line.split(" ")
        at = self._random.randrange(len(words))
        name, colon, _ = words[at].partition(":")
        words[at] = (name + colon if colon and at == 0 else "") + self._random.choice(WORDS)
        return " ".join(words)
