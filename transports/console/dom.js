// Puts text on the page. Nothing here parses HTML, so text from the robot cannot inject markup.

const NOTICE_MS = 5000;
let noticeTimer;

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

export function notice(text, { lasting = false } = {}) {
  show("notice", text);
  clearTimeout(noticeTimer);
  if (!lasting) noticeTimer = setTimeout(() => show("notice", ""), NOTICE_MS);
}

export const humanize = (name) => name.replaceAll("_", " ");
