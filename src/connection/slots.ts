import type { PatchbayError } from '../contracts/errors.js';
import type { Request } from '../protocol/request.js';

/** A server's `maxConcurrent`: further requests wait, in order. */
export class Slots {
  readonly #waiting = new Map<Request, () => void>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** A request that is cancelled while it waits leaves the queue. */
  async hold<T>(request: Request, work: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await this.#turnOf(request);
    try {
      return await work();
    } finally {
      const [next] = this.#waiting.values();
      if (next) next();
      else this.#free++;
    }
  }

  cancelWaiting(reason: PatchbayError): void {
    for (const request of this.#waiting.keys()) request.cancel(reason);
  }

  #turnOf(request: Request): Promise<void> {
    return new Promise((resolve, reject) => {
      const admit = (): void => {
        this.#waiting.delete(request);
        stopWatching();
        resolve();
      };
      this.#waiting.set(request, admit);
      const stopWatching = request.onCancel((reason) => {
        this.#waiting.delete(request);
        reject(reason);
      });
    });
  }
}
