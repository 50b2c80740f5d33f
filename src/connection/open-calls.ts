import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Request } from '../protocol/request.js';
import { LinkedList } from '../support/async/linked-list.js';
import type { Catalogue } from './catalogue.js';
import type { ConnectionAttempt } from './connection-attempt.js';

/** A tool call, from when its tool is known until it ends. It may wait long before it is sent, as for an approval. */
export interface OpenCall {
  readonly request: Request;
  readonly tool: Tool;
  /** How many renewals had begun when the call was made. */
  readonly renewals: number;
  /** Set when a renewal replaces the session that the call was made for. */
  pinned?: {
    /** The only session that the call may be sent on. Absent if none was open. */
    readonly attempt: ConnectionAttempt | undefined;
    /** Whether that session still had the definition in `tool`. */
    readonly hadTool: boolean;
  };
}

/** Keeps each tool call with the config that it was made under, since a renewed config may be another account's. */
export class OpenCalls {
  readonly #calls = new LinkedList<OpenCall>();
  #renewals = 0;

  add(request: Request, tool: Tool): OpenCall {
    const link = this.#calls.push({ request, tool, renewals: this.#renewals, pinned: undefined });
    request.addCleanup(() => this.#calls.delete(link));
    return link.item;
  }

  /** Marks the start of a renewal. The returned function pins the calls from before it, and keeps `attempt` open. */
  beginRenewal(): (attempt: ConnectionAttempt | undefined, catalogue: Catalogue) => void {
    const renewal = ++this.#renewals;
    return (attempt, catalogue) => {
      while (this.#calls.first && this.#calls.first.item.renewals < renewal) {
        const call = this.#calls.shift()!;
        call.pinned = { attempt, hadTool: catalogue.isInForce(call.tool) };
        if (attempt) call.request.addCleanup(attempt.hold());
      }
    };
  }
}
