// Sleeping, repeating and measuring elapsed time.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Run `work` now, and again `ms` after each time that it ends, until `signal` aborts. */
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
