// Sends STOP and Halt until the robot answers, and says for as long as it has not.

import { onPress } from "./buttons.js";
import { $, lastingNotice, notice } from "./dom.js";
import { BUSY_ERROR, INTERNAL_ERROR, explain } from "./messages.js";
import { sleep } from "./timers.js";

const RETRY_MS = 250;
const RETRIED_ERRORS = [undefined, BUSY_ERROR, INTERNAL_ERROR]; // A call with no answer has no code.

const STOP = { method: "robot.stop", label: "STOP", done: "Stopped." };
const HALT = { method: "robot.halt", label: "Halt", done: "Halted." };

export class StopButtons {
  #controller;
  #unconfirmed = new Map(); // The newest press of each order that has no answer yet.

  constructor(controller) {
    this.#controller = controller;
    onPress($("stop"), () => this.stop(), { atOnce: true });
    onPress($("halt"), () => this.#send(HALT), { atOnce: true });
  }

  stop() {
    return this.#send(STOP);
  }

  async #send(order) {
    const press = Symbol();
    const isNewest = () => this.#unconfirmed.get(order) === press;
    this.#unconfirmed.set(order, press);
    this.#showUnconfirmed();
    while (isNewest()) {
      // robotd lets the sender of a stop drive again at once, so each attempt ends what is held.
      this.#controller.prepareToStop();
      // The order goes on every channel, so that it also follows a command that is still on its way.
      const calls = this.#controller.channels.map((rpc) => rpc.call(order.method));
      const outcome = await Promise.any(calls).catch(({ errors }) => errors[0] ?? {});
      if ("accepted" in outcome || !RETRIED_ERRORS.includes(outcome.code)) {
        if (isNewest()) this.#unconfirmed.delete(order);
        this.#showUnconfirmed();
        showOutcome(order, outcome);
        showLaterRemarks(order, calls);
        return;
      }
      await sleep(RETRY_MS);
    }
  }

  #showUnconfirmed() {
    const order = [HALT, STOP].find((each) => this.#unconfirmed.has(each));
    lastingNotice(order ? `${order.label} is not confirmed: the robot has not answered yet.` : "");
  }
}

/** A skill may have begun between the order's arrival on one channel and on the other. */
function showLaterRemarks(order, calls) {
  for (const call of calls) call.then((outcome) => outcome.cause && showOutcome(order, outcome), () => {});
}

function showOutcome({ label, done }, outcome) {
  if (!outcome.accepted) notice(`${label} was refused. ${explain(outcome)}`);
  else notice(outcome.cause || outcome.reason ? `${done} ${explain(outcome)}` : done);
}
