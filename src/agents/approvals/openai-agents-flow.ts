import { randomUUID } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { type Agent, type RunContext, RunToolApprovalItem } from '@openai/agents';
import { hashOf, isRecord, jsonOrNothing } from '../../support/json/json.js';
import { mayHaveLeaf } from '../../support/json/map-leaves.js';
import type { ModelToolCall, ToolOffer } from '../toolbox.js';
import { type ApprovalFlow, type KeyedCall, notAsked } from './approval-flow.js';
import type { HeldCall } from './held-call.js';

/** The name under which notes are kept among a run's approvals. No tool can have it. */
const NOTES = 'mcp-patchbay/deferred';

/** A call that the run has asked about, with a random id for that request. */
interface Note extends ModelToolCall {
  readonly request: string;
}

interface RunData {
  agent: Agent | undefined;
  readonly held: Map<string, HeldCall>;
  /** By request, the storing of each rejection. */
  readonly rejections: Map<string, Promise<void>>;
}

const isRounded = (value: unknown): boolean => Number.isInteger(value) && !Number.isSafeInteger(value);

/**
 * Deferred calls as the interruptions of the OpenAI Agents SDK. Call ids may repeat between runs, and a run has no id of
 * its own. So each request gets one, which is kept in the only part of a `RunState` that a tool can write to: the
 * message of a rejection, here for a tool that does not exist.
 */
export class OpenAIAgentsFlow {
  readonly #runs = new WeakMap<RunContext, RunData>();

  constructor(
    private readonly flow: ApprovalFlow,
    private readonly offer: ToolOffer,
  ) {}

  beginTurn(run: RunContext, agent: object): Promise<void> {
    this.#dataOf(run).agent = agent as Agent;
    return this.#noteRejections(run);
  }

  async needsApproval(run: RunContext, call: ModelToolCall): Promise<boolean> {
    await this.#noteRejections(run);
    // The SDK asks again when it resumes.
    if (decisionOn(run, call)) return true;
    const request = requestFor(run, call);
    if (request !== undefined) return this.#isPending(this.#keyed(call, request));
    const { agent, held: heldCalls } = this.#dataOf(run);
    if (!agent || !isRecord(call.input)) return false;

    const note: Note = { ...call, request: randomUUID() };
    const held = await this.flow.begin(this.#keyed(call, note.request), run);
    if (held.asked) {
      const item = new RunToolApprovalItem({ type: 'hosted_tool_call', id: NOTES, name: NOTES }, agent);
      run.rejectTool(item, { message: JSON.stringify([...notesIn(run), note]) });
    } else if (held.isHeld || !mayHaveLeaf(call.input, isRounded)) {
      // A call that was refused for a rounded integer is not kept, since `execute` has the model's own digits.
      heldCalls.set(hashOf(call), held);
    }
    return held.asked !== undefined;
  }

  /** `undefined` if the call is not part of this flow. */
  async execute(run: RunContext, call: ModelToolCall, signal?: AbortSignal): Promise<CallToolResult | undefined> {
    await this.#noteRejections(run);
    const request = requestFor(run, call);
    if (request === undefined) {
      const [{ held: heldCalls }, key] = [this.#dataOf(run), hashOf(call)];
      const held = heldCalls.get(key);
      heldCalls.delete(key);
      return held?.send(signal);
    }
    const keyed = this.#keyed(call, request);
    const findAnswered = async (): Promise<{ id: string }> => {
      const asked = await this.flow.find(keyed);
      if (!asked) throw notAsked();
      if (decisionOn(run, call)) await this.flow.answer(asked, { approved: true });
      return asked;
    };
    return this.flow.resume(keyed, findAnswered, signal);
  }

  /** The SDK does not call a tool for a rejection, so each hook looks for new ones. */
  async #noteRejections(run: RunContext): Promise<void> {
    const { rejections } = this.#dataOf(run);
    for (const note of notesIn(run)) {
      if (rejections.has(note.request) || decisionOn(run, note) !== false) continue;
      const reason = run.getRejectionMessage(note.name, note.id);
      rejections.set(note.request, this.flow.noteDenial(this.#keyed(note, note.request), reason));
    }
    await Promise.all(rejections.values());
  }

  /** A run that resumes with no answer of its own goes on if the call has been decided elsewhere, or is gone. */
  async #isPending(keyed: KeyedCall): Promise<boolean> {
    try {
      const asked = await this.flow.find(keyed);
      return asked !== undefined && (await this.flow.isPending(asked));
    } catch (error) {
      return (error as { code?: unknown }).code !== 'NOT_FOUND';
    }
  }

  #keyed(call: ModelToolCall, request: string): KeyedCall {
    return { offer: this.offer, call, conversation: request };
  }

  #dataOf(run: RunContext): RunData {
    if (!this.#runs.has(run)) this.#runs.set(run, { agent: undefined, held: new Map(), rejections: new Map() });
    return this.#runs.get(run)!;
  }
}

const decisionOn = (run: RunContext, { id, name }: ModelToolCall): boolean | undefined =>
  run.isToolApproved({ toolName: name, callId: id });

const requestFor = (run: RunContext, { id, name }: ModelToolCall): string | undefined =>
  notesIn(run).findLast((note) => note.id === id && note.name === name)?.request;

function notesIn(run: RunContext): Note[] {
  const notes = jsonOrNothing(run.getRejectionMessage(NOTES, NOTES) ?? '[]');
  return Array.isArray(notes) && notes.every(isRecord) ? (notes as unknown as Note[]) : [];
}
