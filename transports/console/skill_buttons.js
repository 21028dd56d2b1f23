// Shows a button for each of the robot's skills, and handles Quack, Stand up, Halt and Resume.

import { $, make, humanize } from "./dom.js";

const BUTTONS = {
  quack: ["robot.sound", { tag: "greet" }],
  enable: ["robot.enable", { on: true }],
  halt: ["robot.halt"],
  resume: ["robot.resume"],
};

export class SkillButtons {
  #controller;
  #listed = "";

  constructor(controller) {
    this.#controller = controller;
    for (const [id, call] of Object.entries(BUTTONS)) $(id).onclick = () => controller.act(...call);
  }

  /** Updates the buttons from the result of a `robot.policies` call. */
  show({ enabled, skills = [] }) {
    $("enable").hidden = enabled;
    // Keep the buttons if the skills are unchanged: replacing one as it is pressed loses the click.
    if (JSON.stringify(skills) === this.#listed) return;
    this.#listed = JSON.stringify(skills);
    $("skills").replaceChildren(...skills.map((skill) => this.#button(skill)));
  }

  #button(skill) {
    const button = make("button", skill === "sit_toggle" ? "sit or rise" : humanize(skill));
    button.value = skill;
    button.onclick = () => this.#controller.act("robot.do", { skill });
    return button;
  }
}
