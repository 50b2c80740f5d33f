import { ignore } from '../shared/ignore.js';

/** Stops the successive steps of one request. An `AbortController` would add a tenth to each call on Node 20. */
export class RequestCanceller {
  #isStopped = false;
  #endStep: () => void = ignore;

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Names how the step that now begins is ended, in place of the last one. */
  during(endStep: () => void): void {
    this.#endStep = endStep;
    if (this.#isStopped) endStep();
  }

  stop(): void {
    this.#isStopped = true;
    this.#endStep();
  }
}
