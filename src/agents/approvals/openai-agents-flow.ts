import { randomUUID } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { type Agent, type RunContext, RunToolApprovalItem } from '@openai/agents';
import { hashOf, isRecord, jsonOrNothing } from '../../support/json/json.js';
import type { ToolOffer } from '../toolbox.js';
import { type ApprovalFlow, type KeyedCall, notAsked } from './approval-flow.js';
import type { HeldCall } from './held-call.js';

/** The name under which notes are kept among a run's approvals. No tool can have it. */
const NOTES = 'mcp-patchbay/deferred';

/** By call id: a random id for the request, and the input that was asked about. */
type Notes = Record<string, { readonly request: string; readonly input: unknown }>;

interface RunData {
  readonly agent: Agent;
  readonly held: Map<string, HeldCall>;
}

/**
 * One tool's deferred calls as the interruptions of the OpenAI Agents SDK. Call ids may repeat between runs, and a run has
 * no id of its own. So each request gets one, which is kept in the only part of a `RunState` that a tool can write to:
 * the message of a rejection, here for a tool that does not exist.
 */
export class OpenAIAgentsFlow {
  readonly #runs = new WeakMap<RunContext, RunData>();

  constructor(
    private readonly flow: ApprovalFlow,
    private readonly offer: ToolOffer,
    private readonly name: string,
  ) {}

  /** Records the run's rejections, for which the SDK does not call the tool. */
  async beginTurn(run: RunContext, agent: object): Promise<void> {
    this.#runs.set(run, { agent: agent as Agent, held: this.#runs.get(run)?.held ?? new Map() });
    for (const [callId, { request, input }] of Object.entries(this.#notesIn(run))) {
      if (run.isToolApproved({ toolName: this.name, callId }) !== false) continue;
      await this.flow.noteDenial(this.#keyed(callId, input, request), run.getRejectionMessage(this.name, callId));
    }
  }

  async needsApproval(run: RunContext, callId: string, input: unknown): Promise<boolean> {
    const data = this.#runs.get(run);
    // The SDK asks again when it resumes.
    if (run.isToolApproved({ toolName: this.name, callId })) return true;
    const request = this.#requestOf(run, callId);
    if (request !== undefined) return this.#isPending(this.#keyed(callId, input, request));
    if (!data || !isRecord(input)) return false;

    const note = { request: randomUUID(), input };
    const held = await this.flow.begin(this.#keyed(callId, input, note.request));
    if (!held.deferred) {
      data.held.set(hashOf([callId, input]), held);
      return false;
    }
    const item = new RunToolApprovalItem(
      { type: 'hosted_tool_call', id: `${NOTES}/${this.name}`, name: NOTES },
      data.agent,
    );
    run.rejectTool(item, { message: JSON.stringify({ ...this.#notesIn(run), [callId]: note }) });
    return true;
  }

  /** `undefined` if the call is not part of this flow. */
  execute(run: RunContext, callId: string, input: unknown, signal?: AbortSignal): Promise<CallToolResult> | undefined {
    const request = this.#requestOf(run, callId);
    if (request === undefined) {
      const [calls, key] = [this.#runs.get(run)?.held, hashOf([callId, input])];
      const held = calls?.get(key);
      calls?.delete(key);
      return held?.send(signal);
    }
    const keyed = this.#keyed(callId, input, request);
    const findAnswered = async (): Promise<{ id: string }> => {
      const asked = await this.flow.find(keyed);
      if (!asked) throw notAsked();
      if (run.isToolApproved({ toolName: this.name, callId })) await this.flow.answer(asked, { approved: true });
      return asked;
    };
    return this.flow.resume(keyed, findAnswered, signal);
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

  #keyed(id: string, input: unknown, request: string): KeyedCall {
    return { offer: this.offer, call: { id, name: this.name, input }, conversation: request };
  }

  #requestOf(run: RunContext, callId: string): string | undefined {
    const notes = this.#notesIn(run);
    return Object.hasOwn(notes, callId) ? notes[callId]?.request : undefined;
  }

  #notesIn(run: RunContext): Notes {
    const notes = jsonOrNothing(run.getRejectionMessage(NOTES, `${NOTES}/${this.name}`) ?? '{}');
    return isRecord(notes) && Object.values(notes).every(isRecord) ? (notes as Notes) : {};
  }
}
