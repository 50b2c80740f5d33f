import { ignore } from '../shared/ignore.js';

/** Cancels the current step of one request. An `AbortController` would add a tenth to each call's time on Node 20. */
export class RequestCanceller {
  #isStopped = false;
  #endStep: () => void = ignore;

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Sets the function that cancels the step which begins now. It replaces the previous step's. */
  during(endStep: () => void): void {
    this.#endStep = endStep;
    if (this.#isStopped) endStep();
  }

  stop(): void {
    this.#isStopped = true;
    this.#endStep();
  }
}
