import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import { Observable, takeUntil } from 'rxjs';
import { ServerClient } from '../connection/server-client.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import type { ResourceUpdate } from '../contracts/events.js';
import { onAbort } from '../support/waiting.js';
import { CallPipeline } from './call-pipeline.js';
import { Directory } from './directory.js';
import type { Member } from './member.js';
import { Roster } from './roster.js';

/** The client that a manager hands out. Its calls pass through middleware and confirmation like any other. */
class ManagedClient extends ServerClient {
  readonly #member: Member;
  readonly #pipeline: CallPipeline;

  constructor(member: Member, pipeline: CallPipeline) {
    super(member.connection);
    this.#member = member;
    this.#pipeline = pipeline;
  }

  override callTool(name: string, args?: ToolArguments, options: CallOptions = {}): Promise<CallToolResult> {
    return this.#pipeline.execute(name, args, options, this.#member);
  }

  /** One tenant cannot stop a server that all of them use. */
  override async disconnect(): Promise<void> {
    if (!this.#member.isShared) await super.disconnect();
  }

  override watchResource(uri: string): Observable<ResourceUpdate> {
    const removed$ = new Observable<void>((subscriber) => onAbort(this.#member.removed, () => subscriber.next()));
    return super.watchResource(uri).pipe(takeUntil(removed$));
  }
}

/** Hands out one client for each server. */
@injectable()
export class Clients {
  readonly #roster: Roster;
  readonly #directory: Directory;
  readonly #pipeline: CallPipeline;
  readonly #clients = new WeakMap<Member, McpClient>();

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Directory) directory: Directory,
    @inject(CallPipeline) pipeline: CallPipeline,
  ) {
    this.#roster = roster;
    this.#directory = directory;
    this.#pipeline = pipeline;
  }

  of(member: Member): McpClient {
    const client = this.#clients.get(member) ?? new ManagedClient(member, this.#pipeline);
    this.#clients.set(member, client);
    return client;
  }

  find(member: Member | undefined): McpClient | undefined {
    return member && this.of(member);
  }

  offering(kind: 'tools' | 'prompts', exposedName: string): McpClient | undefined {
    const entry = this.#directory.now[kind].route(exposedName);
    return this.find(entry && this.#roster.find(entry.server));
  }
}
