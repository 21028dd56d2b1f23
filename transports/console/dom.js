// Puts text on the page. Nothing here parses HTML, so text from the robot cannot inject markup.

const NOTICE_MS = 5000;
let noticeTimer;
let passingText = "";
let lastingText = "";

export const $ = (id) => document.getElementById(id);

/** Sets an element's text, and hides it if the text is empty. `tone` is "good", "warn" or "bad". */
export function show(id, text, tone = "") {
  const element = $(id);
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !text;
  element.dataset.tone = tone;
}

export function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** Shows the answer to what the user has just done, for a few seconds. */
export function notice(text) {
  passingText = text;
  clearTimeout(noticeTimer);
  if (text) noticeTimer = setTimeout(() => notice(""), NOTICE_MS);
  showNotice();
}

/** Shows a warning in place of any notice, until this is called with "". */
export function lastingNotice(text) {
  lastingText = text;
  showNotice();
}

function showNotice() {
  show("notice", lastingText || passingText, lastingText ? "bad" : "warn");
}

export const humanize = (name) => name.replaceAll("_", " ");
