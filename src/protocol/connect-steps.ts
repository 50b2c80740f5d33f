import { messageOf, PatchbayError } from '../contracts/errors.js';
import { RateLimitError, type RateLimitQueue } from './rate-limit.js';

/** The codes that say what went wrong with a request, but not with which. */
export const REQUEST_ERRORS: readonly string[] = ['SERVER_ERROR', 'OUTCOME_UNKNOWN', 'INVALID_RESULT'];

export interface ConnectStep {
  /** Such as `initialize`. */
  readonly name: string;
  /** Whether the server has already answered an earlier step, and so speaks this protocol on this transport. */
  readonly isFollowUp?: boolean;
}

/** The requests that a connect sends one after the other. Each waits out a rate limit, and an error names its step. */
export class ConnectSteps {
  /** The step that is under way, or that has failed. */
  current: ConnectStep | undefined;
  /** A sentence about an earlier failure, which may be the real cause. */
  earlierFailure: string | undefined;

  constructor(readonly rateLimit: RateLimitQueue) {}

  run<T>(step: ConnectStep, send: () => Promise<T>): Promise<T> {
    this.current = step;
    return this.rateLimit.run('step', send);
  }

  /** The message for an error that has ended the connect. */
  describe(error: PatchbayError): string {
    const { current } = this;
    const needsStep = current?.isFollowUp || REQUEST_ERRORS.includes(error.code) || error instanceof RateLimitError;
    return this.#withEarlier(current && needsStep ? `It failed at ${current.name}. ${reasonOf(error)}` : error.message);
  }

  describeTimeout(ms: number): string {
    const waiting = this.current ? `, while waiting for ${this.current.name}` : '';
    const remedy = 'Check that it speaks MCP, or raise "connectTimeout".';
    return this.#withEarlier(`It did not connect within its timeout of ${ms} ms${waiting}. ${remedy}`);
  }

  #withEarlier(message: string): string {
    return this.earlierFailure ? `${message} ${this.earlierFailure}` : message;
  }
}

/** No step has an effect, so the warning that a request may have run is left out. */
export function reasonOf(error: unknown): string {
  const isCut = error instanceof PatchbayError && error.code === 'OUTCOME_UNKNOWN' && error.cause !== undefined;
  return isCut ? `No answer came: ${messageOf(error.cause)}` : messageOf(error);
}
