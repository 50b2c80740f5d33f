import { AsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { ignore, settledWithin } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';
import type { ModelToolCall, ToolOffer } from '../toolbox.js';
import type { ApprovalFlow } from './approval-flow.js';
import { type GraphCall, reviewStep, type SendCall } from './graph-review.js';
import { type GraphConfig, GraphTask } from './graph-task.js';

/** How long a step waits for one of its calls, which a middleware may delay or block. */
const MAX_ARRIVAL_MS = 1000;

/** `label` is the call's id or, if it has none, its place among its task's calls. */
type StepCall = GraphCall & { readonly label: string };

interface GraphMessage {
  readonly id?: string;
  readonly tool_calls?: readonly { id?: string; name: string }[];
  readonly tool_call_id?: string;
}

/** The steps whose calls are still arriving. Each adapter's tools join the same one. */
const openSteps = new Map<string, GraphStep>();

/** How many calls with no id each run of a task has made. */
const callCounts = new WeakMap<object, number>();

function nextLabel(taskRun: object): string {
  const count = (callCounts.get(taskRun) ?? 0) + 1;
  callCounts.set(taskRun, count);
  return `#${count}`;
}

/**
 * The tool calls of one model message. They are reviewed together, in one interrupt, because LangGraph gives an answer
 * that names no interrupt to all of them, and runs a node's other calls again when it resumes.
 */
class GraphStep {
  readonly calls: StepCall[] = [];
  readonly reviewed: Promise<Map<GraphCall, SendCall>>;
  #onArrival = ignore;

  constructor(
    private readonly key: string,
    /** The ids of the calls to wait for, in the model's order. */
    private readonly expected: readonly (string | undefined)[],
  ) {
    this.reviewed = this.#review();
  }

  add(call: StepCall): void {
    this.calls.push(call);
    if (this.expected.every((id) => this.has(id))) this.#onArrival();
  }

  has(id: string | undefined): boolean {
    return this.calls.some(({ label }) => label === id);
  }

  async #review(): Promise<Map<GraphCall, SendCall>> {
    await settledWithin(new Promise<void>((resolve) => (this.#onArrival = resolve)), MAX_ARRIVAL_MS);
    await nextTurn();
    if (openSteps.get(this.key) === this) openSteps.delete(this.key);
    const place = ({ label }: StepCall): number => this.expected.indexOf(label);
    this.calls.sort((a, b) => place(a) - place(b) || (a.label < b.label ? -1 : 1));
    return reviewStep(this.calls);
  }
}

/** Runs a call, or throws LangGraph's interrupt. `undefined` where there is no graph that can pause. */
export async function runInGraph(
  flow: ApprovalFlow,
  offer: ToolOffer,
  call: ModelToolCall,
  config: GraphConfig = {},
): Promise<CallToolResult | undefined> {
  const task = GraphTask.of(config);
  if (!task) return undefined;
  const { state, signal, configurable: { thread_id: thread, checkpoint_ns: taskName } = {} } = config;
  const messages = [isRecord(state) ? state.messages : state].flat().filter(isRecord) as GraphMessage[];
  const at = messages.findLastIndex(({ tool_calls }) => tool_calls?.some(({ id }) => id === call.id));
  const answered = new Set(messages.slice(at + 1).map((message) => message.tool_call_id));
  const { id: messageId, tool_calls: siblings = [] } = messages[at] ?? {};
  const expected = siblings.filter(({ id, name }) => offer.isOneCall(name) && !answered.has(id)).map(({ id }) => id);

  const label = call.id || nextLabel(task.scratchpad);
  // A message keeps its id when a thread is replayed from a checkpoint, and a task does not.
  const key = JSON.stringify([thread, messageId ?? taskName]);
  let step = openSteps.get(key);
  // A call that is there already belongs to another run of the same thread, or shares its id with this one.
  if (!step || step.has(label)) openSteps.set(key, (step = new GraphStep(key, expected)));
  const inOwnContext = AsyncResource.bind(<T>(work: () => T): T => work()) as GraphCall['inOwnContext'];
  const own: StepCall = { flow, offer, call, conversation: [key, label], label, task, signal, inOwnContext };
  step.add(own);
  return (await step.reviewed).get(own)!();
}
