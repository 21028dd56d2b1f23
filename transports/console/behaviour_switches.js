// Lists the owner's behaviours, each with its state and a switch.

import { onPress } from "./buttons.js";
import { $, make, notice } from "./dom.js";
import { capitalize, explain, withoutCommands } from "./messages.js";

const ACTIVE = ["starting", "ready", "running", "waiting"];
const TONES = { running: "good", waiting: "warn", suspended: "warn", failed: "bad" };

export class BehaviourSwitches {
  #rows = new Map();
  #rpc = null;

  /** Takes the result of a `behaviour.list` call on `rpc`. */
  show(rpc, { behaviours }) {
    this.#rpc = rpc;
    const names = behaviours.map(({ name }) => name);
    // Keep the rows if the names are unchanged: replacing a switch as it is pressed loses the press.
    if (names.join() !== [...this.#rows.keys()].join()) {
      this.#rows = new Map(names.map((name) => [name, this.#row(name)]));
      $("behaviour-list").replaceChildren(...this.#rows.values());
    }
    $("behaviours").hidden = names.length === 0;
    for (const behaviour of behaviours) this.#update(behaviour);
  }

  #row(name) {
    const button = make("button");
    button.value = name;
    button.setAttribute("role", "switch");
    button.setAttribute("aria-label", name);
    onPress(button, () => {
      const method = button.getAttribute("aria-checked") === "true" ? "behaviour.stop" : "behaviour.start";
      this.#rpc.call(method, { name }).then((status) => this.#update(status), (error) => notice(explain(error)));
    });
    return make("li", make("span", name), make("p"), button);
  }

  #update({ name, state, reason }) {
    const [, status, button] = this.#rows.get(name)?.children ?? [];
    if (!button) return;
    const isOn = ACTIVE.includes(state);
    status.textContent = capitalize(state) + (reason ? `: ${withoutCommands(reason)}` : "");
    status.dataset.tone = TONES[state] ?? "";
    button.setAttribute("aria-checked", isOn);
    if (button.textContent !== (isOn ? "On" : "Off")) button.textContent = isOn ? "On" : "Off";
  }
}
