// Shows a button for each of the robot's skills, and handles Quack.

import { onPress } from "./buttons.js";
import { $, make, humanize } from "./dom.js";

export class SkillButtons {
  #act;
  #listed = "";

  /** `act(method, params)` sends a button's command. */
  constructor(act) {
    this.#act = act;
    onPress($("quack"), () => act("robot.sound", { tag: "greet" }));
  }

  /** Updates the buttons from the result of a `robot.policies` call. */
  show({ skills = [] }) {
    // Keep the buttons if the skills are unchanged: replacing one as it is pressed loses the press.
    if (JSON.stringify(skills) === this.#listed) return;
    this.#listed = JSON.stringify(skills);
    $("skills").replaceChildren(...skills.map((skill) => this.#button(skill)));
  }

  #button(skill) {
    const button = make("button", skill === "sit_toggle" ? "sit or rise" : humanize(skill));
    button.value = skill;
    onPress(button, () => this.#act("robot.do", { skill }));
    return button;
  }
}
