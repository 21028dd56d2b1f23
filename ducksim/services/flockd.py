"""flockd, on the world's clock, and joined to the simulator's flock."""

from pydantic import ValidationError

from actors.flock.membership_store import MembershipStore
from ducksim.mujoco_model import DUCK_STARTS
from ducksim.services import Duck
from protocols.flock_membership import Broker, Membership
from protocols.models import explain
from protocols.parsing import DocumentError

FLOCK = True
FLOCK_NAME = "sim"


def provision(duck: Duck) -> None:
    member = {"clock": "ducksim.shared_clock.Clock", "start": [*DUCK_STARTS[duck.number - 1], 0.0]}
    duck.configure("flockd.toml", {"member": member, "discovery": {"announce": duck.announce}})
    store = MembershipStore(duck.layout)
    joined = store.load()
    if duck.broker and (joined is None or joined.flock == FLOCK_NAME):
        store.save(Membership(flock=FLOCK_NAME, name=duck.name, broker=_broker(duck.broker)))


def _broker(url: str) -> Broker:
    try:
        return Broker(url=url)
    except ValidationError as error:
        advice = 'for one that needs them, run "robotctl flock join" on each duck'
        raise DocumentError(f"--broker: {explain(error)}; {advice}") from None
