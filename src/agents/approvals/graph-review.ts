import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../../support/json/json.js';
import type { AskedCall } from '../../support/storage/asked-calls.js';
import { quoted } from '../../support/text/text.js';
import type { ApprovalFlow, ChatAnswer, KeyedCall } from './approval-flow.js';
import { type AnsweredQuestion, graphSignalIn, type GraphTask } from './graph-task.js';
import type { HeldCall } from './held-call.js';

const NOT_UNDERSTOOD = `Give { decisions }, with at most one for each request, of the type 'approve' or 'reject'.`;
const NOT_DECIDED = 'Someone else must approve. Resume again when they have.';

export interface GraphCall extends KeyedCall {
  readonly flow: ApprovalFlow;
  readonly task: GraphTask;
  readonly signal: AbortSignal | undefined;
  /** Runs work in the async context of the tool's call, where LangGraph and `callOptions` look for theirs. */
  readonly inOwnContext: <T>(work: () => T) => T;
}

export type SendCall = () => Promise<CallToolResult>;

interface Review extends GraphCall {
  /** Set if the call is deferred, in this run of the step or an earlier one. */
  asked?: AskedCall;
  held?: HeldCall;
  /** Whether the graph must ask about it, and why if it has asked before. */
  isOpen?: boolean;
  problem?: string;
  failure?: unknown;
}

async function forEach(reviews: readonly Review[], work: (review: Review) => Promise<unknown>): Promise<void> {
  await Promise.all(reviews.map((review) => review.inOwnContext(() => work(review))));
}

/** Decides how each call of a step ends. While one has no answer, none runs and each throws the graph's interrupt. */
export async function reviewStep(calls: readonly GraphCall[]): Promise<Map<GraphCall, SendCall>> {
  const reviews: Review[] = calls.map((call) => ({ ...call }));
  const { task, inOwnContext } = calls[0]!;
  let answered: Promise<AnsweredQuestion[]> | undefined;
  await forEach(reviews, async (review) => {
    try {
      review.asked = await review.flow.find(review);
      if (review.asked) return await takeAnswer(review, review.asked, await (answered ??= task.takeAnswered()));
      review.held = await review.flow.begin(review, reviews, review.signal);
      review.asked = review.held.asked;
      review.isOpen = review.asked !== undefined;
    } catch (error) {
      review.failure = error;
    }
  });

  const open = reviews.filter(({ isOpen }) => isOpen);
  try {
    if (open.length > 0) {
      for (const { held } of reviews) held?.drop();
      const position = task.answers.length;
      await forEach(open, (review) => review.flow.note(review, review.asked!, { position, isDismissed: false }));
      await task.eraseStoredAnswer();
      inOwnContext(() => task.pause(questionAbout(open)));
    }
    inOwnContext(() => task.skipAnswers(Math.max(...reviews.map(({ asked }) => asked?.position ?? -1))));
  } catch (error) {
    const interrupt = graphSignalIn(error);
    if (interrupt)
      return new Map(calls.map((call) => [call, pausing(interrupt, call.task.scratchpad === task.scratchpad)]));
    for (const review of open) review.failure = error;
  }
  return new Map(calls.map((call, at) => [call, sending(reviews[at]!)]));
}

/** An answer counts only for a call that was shown in the question that it answers. */
async function takeAnswer(review: Review, asked: AskedCall, answered: readonly AnsweredQuestion[]): Promise<void> {
  const { flow } = review;
  const shown = answered.find(({ question }) => idsIn(question).includes(asked.id));
  const ids = shown ? idsIn(shown.question) : [];
  const answers = answersIn(shown?.answer, ids.length);
  const answer = answers[ids.indexOf(asked.id)];
  if (answer) await flow.answer(asked, answer);
  if (!(await flow.isPending(asked))) return;
  // A rejection that counts for nothing still ends the wait for whoever may decide.
  if (answer?.approved === false) await flow.note(review, asked, { isDismissed: true });
  review.isOpen = answer ? answer.approved : !asked.isDismissed;
  review.problem = answer ? NOT_DECIDED : shown && answers.length === 0 ? NOT_UNDERSTOOD : undefined;
}

/** The shape of LangChain's human-in-the-loop middleware. It has the model's arguments, and so no bound value. */
function questionAbout(open: readonly Review[]): object {
  const error = open.find(({ problem }) => problem)?.problem;
  return {
    actionRequests: open.map(({ call: { name, input }, asked }) => ({
      name,
      args: input,
      description: `The call to ${quoted(name)} needs approval.`,
      deferredCallId: asked!.id,
    })),
    reviewConfigs: open.map(({ call }) => ({ actionName: call.name, allowedDecisions: ['approve', 'reject'] })),
    ...(error && { error }),
  };
}

function idsIn({ actionRequests }: Record<string, unknown>): unknown[] {
  const requests: unknown[] = Array.isArray(actionRequests) ? actionRequests : [];
  return requests.map((request) => isRecord(request) && request.deferredCallId);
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
  const { flow, asked, held, failure, signal } = review;
  if (held && !asked) return () => held.send(signal);
  return () => flow.resume(review, async () => (failure === undefined ? asked! : Promise.reject(failure)), signal);
}
