// A button for each skill that the robot has, and the few that every robot needs.

import { $, make, spaced } from "./dom.js";

const BUTTONS = {
  quack: ["robot.sound", { tag: "greet" }],
  enable: ["robot.enable", { on: true }],
  halt: ["robot.halt"],
  resume: ["robot.resume"],
};

export class Skills {
  #pilot;
  #listed = "";

  constructor(pilot) {
    this.#pilot = pilot;
    for (const [id, call] of Object.entries(BUTTONS)) $(id).onclick = () => pilot.act(...call);
  }

  /** Takes the answer to `robot.policies`. */
  show({ enabled, skills = [] }) {
    $("enable").hidden = enabled;
    if (JSON.stringify(skills) === this.#listed) return; // A new button would lose a press.
    this.#listed = JSON.stringify(skills);
    $("skills").replaceChildren(...skills.map((skill) => this.#button(skill)));
  }

  #button(skill) {
    const button = make("button", skill === "sit_toggle" ? "sit or rise" : spaced(skill));
    button.value = skill;
    button.onclick = () => this.#pilot.act("robot.do", { skill });
    return button;
  }
}
