// Sleeping, repeating and measuring elapsed time.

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
