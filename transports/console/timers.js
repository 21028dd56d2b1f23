// Sleeping, repeating and measuring elapsed time.

/** Whatever should arrive several times a second counts as stopped after this long. */
export const SILENT_MS = 1000;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Runs `work` repeatedly, with a pause of `ms` between runs, until `signal` aborts. */
export async function repeat(ms, signal, work) {
  while (!signal.aborted) {
    await work();
    await sleep(ms);
  }
}

export class Stopwatch {
  #started = -Infinity;

  restart() {
    this.#started = performance.now();
  }

  get ms() {
    return performance.now() - this.#started;
  }
}
