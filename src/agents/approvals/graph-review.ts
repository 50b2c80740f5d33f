import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { hashOf, isRecord } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import type { ModelToolCall, ToolOffer } from '../toolbox.js';
import { type ApprovalFlow, type ChatAnswer, type KeyedCall, notAsked } from './approval-flow.js';
import type { AskedCall } from './asked-calls.js';
import type { HeldCall } from './held-call.js';

export interface GraphCall {
  readonly flow: ApprovalFlow;
  readonly offer: ToolOffer;
  readonly call: ModelToolCall;
  /** The call's id or, if it has none, its place among its task's calls. */
  readonly label: string;
  /** Identifies the graph's task. `createAgent` has one for each call, and a `ToolNode` one for all. */
  readonly task: unknown;
  readonly interrupt: (value: unknown) => unknown;
  /** Runs work in the async context of the tool's call, where LangGraph and `callOptions` look for theirs. */
  readonly inOwnContext: <T>(work: () => T) => T;
}

export type SendCall = (signal: AbortSignal | undefined) => Promise<CallToolResult>;

interface Review extends GraphCall, KeyedCall {
  /** Set if an earlier run of the step has asked about the call. */
  asked?: AskedCall;
  held?: HeldCall;
  answer?: ChatAnswer;
  failure?: unknown;
}

const idOf = ({ asked, held }: Review): string | undefined => (asked ?? held?.deferred)?.id;

async function forEach(
  reviews: readonly Review[],
  work: (review: Review, at: number) => Promise<unknown>,
): Promise<void> {
  await Promise.all(reviews.map((review, at) => review.inOwnContext(() => work(review, at))));
}

/** LangGraph pauses or leaves a node by throwing, and such an error must reach it. */
export function graphSignalIn(error: unknown): object | undefined {
  for (let cause = error, depth = 0; isRecord(cause) && depth < 10; cause = cause.cause, depth++) {
    if (cause.is_bubble_up === true) return cause;
  }
  return undefined;
}

/** Decides how each call of a step ends. While one has no answer, none runs and each throws the graph's interrupt. */
export async function reviewStep(step: string, calls: readonly GraphCall[]): Promise<Map<GraphCall, SendCall>> {
  // Answers go by position, so they count only for the same list of calls.
  const list = hashOf([step, calls.map(({ label, call }) => [label, call.name, call.input])]);
  const reviews: Review[] = calls.map((call) => ({ ...call, conversation: [list, call.label] }));
  const first = calls[0]!;
  try {
    await forEach(reviews, async (review) => (review.asked = await review.flow.find(review)));
    await forEach(reviews, async (review) => review.asked ?? (review.held = await review.flow.begin(review)));
    await collectAnswers(reviews.filter(idOf), (request) => first.inOwnContext(() => first.interrupt(request)));
  } catch (error) {
    const interrupt = graphSignalIn(error);
    if (interrupt) {
      for (const { held } of reviews) held?.drop();
      return new Map(calls.map((call) => [call, pausing(interrupt, call.task === first.task)]));
    }
    for (const review of reviews) if (!review.held) review.failure ??= error;
  }
  return new Map(calls.map((call, at) => [call, sending(reviews[at]!)]));
}

/**
 * `ask` throws to pause the graph. At each resume LangGraph runs the step again, and `ask` returns the earlier answers in
 * order. So which calls an answer decides must depend on those answers alone, and not on the store.
 */
async function collectAnswers(deferred: readonly Review[], ask: (request: object) => unknown): Promise<void> {
  for (let open = deferred, problem: string | undefined; open.length > 0; ) {
    const answers = answersIn(ask(requestFor(open, problem)), open.length);
    if (deferred.some(({ asked }) => !asked)) return forEach(deferred, refuseStaleAnswer);
    problem = answers.length > 0 ? undefined : `Give { decisions }, each with the type 'approve' or 'reject'.`;
    await forEach(open.slice(0, answers.length), (review, at) => take(review, answers[at]!));
    open = open.slice(answers.length);
  }
  // An approval that counts for nothing keeps the graph waiting for whoever may decide, until a rejection ends the wait.
  const approved = deferred.filter(({ answer, failure }) => answer?.approved && failure === undefined);
  const arePending = await Promise.all(approved.map(({ flow, asked }) => flow.isPending(asked!)));
  const waiting = approved.filter((_, at) => arePending[at]);
  while (waiting.length > 0) {
    const response = ask(requestFor(waiting, 'Someone else must approve. Resume again when they have.'));
    if (answersIn(response, Infinity).some((answer) => !answer.approved)) return;
  }
}

async function take(review: Review, answer: ChatAnswer): Promise<void> {
  review.answer = answer;
  await review.flow.answer(review.asked!, answer).catch((error: unknown) => (review.failure = error));
}

/** The graph had an answer before this call was shown, as after an edit of its state or an expiry. */
async function refuseStaleAnswer(review: Review): Promise<void> {
  review.failure = notAsked();
  await review.flow.withdraw(idOf(review)!, 'The answer was given for another request.');
}

/** The shape of LangChain's human-in-the-loop middleware. It has the model's arguments, and so no bound value. */
function requestFor(open: readonly Review[], error: string | undefined): object {
  return {
    actionRequests: open.map((review) => ({
      name: review.call.name,
      args: review.call.input,
      description: `The call to ${quoted(review.call.name)} needs approval.`,
      deferredCallId: idOf(review),
    })),
    reviewConfigs: open.map(({ call }) => ({ actionName: call.name, allowedDecisions: ['approve', 'reject'] })),
    ...(error && { error }),
  };
}

/** Empty for a response that is not understood. It is asked for again, since a throw would stay in the thread. */
function answersIn(response: unknown, count: number): ChatAnswer[] {
  const decisions: unknown[] = isRecord(response) && Array.isArray(response.decisions) ? response.decisions : [];
  const known = decisions.filter(isRecord).filter(({ type }) => type === 'approve' || type === 'reject');
  if (known.length < decisions.length || known.length > count) return [];
  return known.map(({ type, message }) => ({ approved: type === 'approve', reason: message as string | undefined }));
}

/** Another task pauses with an empty interrupt, so that the graph reports the question once. */
function pausing(interrupt: object, isAskingTask: boolean): SendCall {
  const Interrupt = interrupt.constructor as new (interrupts: []) => Error;
  return () => Promise.reject(isAskingTask ? interrupt : new Interrupt([]));
}

function sending(review: Review): SendCall {
  const { flow, asked, held, answer, failure } = review;
  if (held && failure === undefined) return (signal) => held.send(signal);
  const findAnswered = async (): Promise<AskedCall> => {
    if (failure !== undefined || !asked || !answer) throw failure ?? notAsked();
    return asked;
  };
  return (signal) => flow.resume(review, findAnswered, signal);
}
