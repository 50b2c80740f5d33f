import { PatchbayError } from '../contracts/errors.js';
import { INTERNAL_ERROR, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import { type ConnectStep, reasonOf } from './connect-steps.js';
import { causeOf, rpcErrorOf } from './failures.js';

/** Why one way to open a session has failed. */
export interface FailedOpening {
  readonly error: unknown;
  readonly step: ConnectStep | undefined;
  /** `main` is the way that most servers take. A `probe` tries a newer protocol, and a `fallback` another transport. */
  readonly role: 'main' | 'probe' | 'fallback';
  /** Whether it rules out every other way. */
  readonly isDecisive: boolean;
}

/** How much a failure says about what is wrong. */
const WEIGHT = { notOffered: 0, unclear: 1, refused: 2, underWay: 3, decisive: 4 };
const NOT_OFFERED: unknown[] = [404, 405];
const NOT_UNDERSTOOD: unknown[] = [400, 406, 415, 422];

export class ProbeTimeoutError extends PatchbayError {
  constructor(ms: number) {
    super('SERVER_ERROR', `No answer came within ${ms} ms.`);
  }
}

function weightOf({ error, step, role, isDecisive }: FailedOpening): number {
  if (isDecisive) return WEIGHT.decisive;
  if (step?.isFollowUp) return WEIGHT.underWay;
  const { status } = causeOf(error);
  const code = rpcErrorOf(error)?.code;
  if (NOT_OFFERED.includes(status) || code === METHOD_NOT_FOUND) return WEIGHT.notOffered;
  const isUnclear =
    NOT_UNDERSTOOD.includes(status) ||
    error instanceof ProbeTimeoutError ||
    (error instanceof PatchbayError && error.code === 'INVALID_RESULT');
  if (role !== 'probe') return isUnclear ? WEIGHT.unclear : WEIGHT.refused;
  // An older server may answer a probe with any error.
  return isUnclear || (code !== undefined && code !== INTERNAL_ERROR) ? WEIGHT.notOffered : WEIGHT.refused;
}

/** Whether a failure says more than that the server does not offer what was tried. */
export const isTelling = (failure: FailedOpening): boolean => weightOf(failure) > WEIGHT.notOffered;

/** The failure that says most. Among equals, the main way's or else the first. */
export function mostTelling(failures: readonly FailedOpening[]): FailedOpening {
  const score = (failure: FailedOpening): number => weightOf(failure) + (failure.role === 'main' ? 0.5 : 0);
  return failures.reduce((best, other) => (score(other) > score(best) ? other : best));
}

/** A sentence about the main way's failure, for when another is `reported` and might hide the real cause. */
export function describeMain(failures: readonly FailedOpening[], reported?: FailedOpening): string | undefined {
  const main = failures.find(({ role }) => role === 'main');
  if (!main?.step || main === reported || reported?.isDecisive) return undefined;
  if (isTelling(main)) return `It also failed at ${main.step.name}. ${reasonOf(main.error)}`;
  const { status } = causeOf(main.error);
  const isOpenQuestion = status !== undefined && !reported?.step?.isFollowUp;
  return isOpenQuestion ? `It also failed at ${main.step.name}, with HTTP ${status}.` : undefined;
}
