// Shows the most urgent condition under the picture, and the others in the Health card.

import { onPress } from "./buttons.js";
import { listConditions } from "./conditions.js";
import { $, make, show } from "./dom.js";

// A new button ignores presses for this long, as they were aimed at what was there before.
const ARMING_MS = 700;

const ACTIONS = {
  resume: ["Resume", "robot.resume"],
  enable: ["Stand up", "robot.enable", { on: true }],
  restart: ["Restart servos", "robot.rebootMotors"],
  relax: ["Relax", "robot.relax"],
};
const READY = {
  drive: "Ready. Hold the Walk stick to walk.",
  view: "View only: this link can watch and press STOP.",
  anonymous: "View only: driving and STOP need a link with a token.",
};

export class StatusPanel {
  #act;
  #rows = [];
  #layout = "";

  /** `act(method, params)` sends a button's command. */
  constructor(act) {
    this.#act = act;
  }

  show(facts) {
    const conditions = listConditions(facts);
    const worst = conditions.find(({ verdict }) => verdict);
    if (worst) show("verdict", worst.verdict, worst.tone);
    else if (facts.health && facts.state) show("verdict", "Healthy", "good");
    else show("verdict", "Unknown");
    if (!conditions.length) {
      conditions.push({ id: "ready", tone: "", text: facts.state ? READY[facts.kind] : "Waiting for the robot." });
    }
    if (conditions.length > 1) conditions[0].text += " There is more under Health.";

    // Keep the rows if only their text has changed: replacing a button as it is pressed loses the press.
    const layout = JSON.stringify([facts.kind, conditions.map(({ id, action }) => [id, action])]);
    if (layout !== this.#layout) {
      this.#layout = layout;
      this.#rows = conditions.map(({ action }) => this.#row(facts.kind === "drive" && action));
      $("status").replaceChildren(this.#rows[0]);
      $("faults").replaceChildren(...this.#rows.slice(1));
    }
    conditions.forEach(({ tone, text }, number) => {
      const row = this.#rows[number];
      row.dataset.tone = tone;
      if (row.firstChild.textContent !== text) row.firstChild.textContent = text;
    });
  }

  #row(action) {
    if (!action) return make("li", make("span"));
    const [label, ...command] = ACTIONS[action];
    const button = make("button", label);
    button.value = action;
    button.disabled = true;
    setTimeout(() => (button.disabled = false), ARMING_MS);
    onPress(button, () => this.#act(...command));
    return make("li", make("span"), button);
  }
}
