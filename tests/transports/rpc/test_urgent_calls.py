"""Whatever a peer sends, its urgent calls are served at once and cancel only its queued motion."""

from hypothesis import given
from hypothesis import strategies as st

from protocols import rpc, table
from protocols.errors import Code
from transports.rpc.limits import UNIX_SOCKET
from transports.rpc.session import PeerChannel, PeerSession
from transports.rpc.urgent_calls import UrgentCalls

URGENT = ("robot.stop", "robot.halt", "robot.relax", "robot.shutdown")
MOTION = ("robot.move", "robot.do", "robot.enable", "robot.resume")


class Service(PeerChannel):
    """A router that answers a call only when the test says so."""

    find = staticmethod(table.find)

    def __init__(self):
        self.session = PeerSession(UNIX_SOCKET, self, self)
        self.urgent = UrgentCalls(self.session.input, self.start, self.answer)
        self.started = []
        self.unanswered = []
        self.answers = {}

    def serve(self, call):
        if call.method.urgent:
            self.urgent.add(call)
            return

        def finish(outcome):
            self.answer(call, outcome)
            self.session.input.resume()

        self.session.input.pause()
        self.start(call, finish)

    def start(self, call, on_reply):
        self.started.append(call)
        self.unanswered.append((call, on_reply))

    def answer(self, call, outcome):
        self.session.reply(call.id, outcome)

    def answer_oldest(self):
        if self.unanswered:
            self.unanswered.pop(0)[1](b"{}")

    def write(self, line):
        reply = rpc.parse_reply(line)
        assert reply.id not in self.answers
        self.answers[reply.id] = reply


@given(st.lists(st.sampled_from([*URGENT, *MOTION, "robot.health", None]), max_size=40))
def test_an_urgent_call_is_never_held_up_and_no_earlier_motion_starts_after_it(steps):
    service = Service()
    for number, method in enumerate(steps):
        if method is None:
            service.answer_oldest()
            continue
        service.session.feed(rpc.request_line(number, method, b"{}"))
        if method in URGENT:
            assert [call.method.name for call, _ in service.unanswered].count(method) == 1
    while service.unanswered:
        service.answer_oldest()

    assert set(service.answers) == {number for number, method in enumerate(steps) if method}
    for number, reply in service.answers.items():
        if reply.error:
            assert (reply.error.code, steps[number] in MOTION) == (Code.BUSY, True)
            assert set(steps[number:]) & set(URGENT)
    order = [call.id for call in service.started]
    for place, number in enumerate(order):
        overtakers = [each for each in order[:place] if each > number]
        assert not (overtakers and steps[number] in MOTION)
    for method in set(steps) & set(URGENT):  # The last of each kind is itself sent.
        assert max(n for n, each in enumerate(steps) if each == method) in order


def test_a_flood_of_moves_never_stops_the_reading():
    service = Service()
    for number in range(10_000):
        service.session.feed(rpc.request_line(number, "robot.move", b"{}"))
        assert service.session.wants_input
    assert "too many later calls" in service.answers[1].error.message


def test_an_enable_is_motion_unless_it_surely_disables():
    cases = [{"on": True}, {"toggle": True}, {"on": False, "toggle": True}, {"on": False}]
    assert [table.find("robot.enable").is_motion(each) for each in cases] == [True] * 3 + [False]
