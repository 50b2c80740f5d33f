import { randomUUID } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import { ReplaySubject } from 'rxjs';
import type { CallOptions } from '../contracts/calls.js';
import type { PluginHost } from '../contracts/context.js';
import { PatchbayError } from '../contracts/errors.js';
import { INVALID_PARAMS } from '../contracts/protocol.js';
import type { TaskHandle, TaskReference, TaskStatus } from '../contracts/tasks.js';
import { TOKENS } from '../contracts/tokens.js';
import { rpcErrorOf } from '../protocol/failures.js';
import type { Request } from '../protocol/request.js';
import { hasEnded } from '../protocol/task-state.js';
import { ignore } from '../support/async/waiting.js';
import { stringifyAtAnyDepth } from '../support/json/deep-json.js';
import { parseInWantedForm, withBigInts } from '../support/json/exact-json.js';
import { hashOf, isRecord, jsonOrNothing } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import type { CallRules } from '../toolsets/call-rules.js';
import { checksFor } from './checks.js';
import { destinationOf } from './destination.js';
import { Pipeline, type RoutedServer } from './pipeline.js';
import type { FindRoute } from './requests.js';
import { checkedToolResult } from './results.js';
import { TaskFollower, type TaskObserver } from './task-follower.js';
import { ToolCalls } from './tool-calls.js';
import type { ToolRoute } from './tool-route.js';

/** `startTask` and `resumeTask`: they give a handle, where `executeTool` waits for the result. */
@injectable()
export class TaskHandles {
  constructor(
    @inject(ToolCalls) private readonly calls: ToolCalls,
    @inject(Pipeline) private readonly pipeline: Pipeline,
    @inject(TOKENS.Host) private readonly host: PluginHost,
  ) {}

  async start(
    name: string,
    args: unknown,
    options: CallOptions | undefined,
    findRoute: FindRoute<ToolRoute>,
  ): Promise<TaskHandle> {
    let route!: ToolRoute;
    const routed = async (request: Request): Promise<ToolRoute> => {
      request.caller?.hold?.set('tasks', 1);
      return (route = await findRoute(request));
    };
    return handleFor(
      (observer) => this.calls.call(name, args, options, routed, observer),
      (id, fields) => {
        const { target, originalName: tool } = route;
        const [owner] = this.#ownerHashes(target, id, tool);
        return { version: 1, id, server: target.connection.server.name, tool, owner, ...fields };
      },
    );
  }

  async resume(
    given: unknown,
    options: CallOptions | undefined,
    findRoute: (server: string, tool: string) => ToolRoute | Promise<ToolRoute>,
  ): Promise<TaskHandle> {
    const reference = readReference(given);
    const { id, tool, owner } = reference;
    const resume = async (request: Request, observer: TaskObserver): Promise<CallToolResult> => {
      request.caller?.hold?.set('tasks', 1);
      const found = findRoute(reference.server, tool);
      const { target, toolset } = found instanceof Promise ? await found : found;
      this.pipeline.bind(request, target);
      const [current, ...older] = this.#ownerHashes(target, id, tool);
      // The older forms do not cover the tool's name, so a toolset cannot trust them.
      const isOwn = owner === current || (!toolset && older.includes(owner));
      if (!isOwn || (toolset && !(await isInToolset(target, tool, toolset)))) {
        const message = `The task ${quoted(id)} is another tenant's, or another server's.`;
        throw target.connection.server.error('NOT_FOUND', message);
      }
      if (reference.result !== undefined)
        return parseInWantedForm(reference.result, request.caller?.wantsBigIntegers) as CallToolResult;
      request.params = { taskId: id };
      return this.pipeline.intercept(request, target, (attempt) => followAgain(attempt, target, reference, observer));
    };
    return handleFor(
      (observer) => this.pipeline.run('tasks/get', options, (request) => resume(request, observer)),
      () => reference,
    );
  }

  /** A reference's `owner`, followed by the forms that 0.3.0 and earlier releases stored. */
  #ownerHashes({ connection: { server } }: RoutedServer, id: string, tool: string): [string, ...string[]] {
    const oldest = { tenant: this.host.tenant, server: server.name, address: server.address, id };
    const withDestination = { ...oldest, destination: destinationOf(server) };
    return [hashOf({ ...withDestination, tool }), hashOf(withDestination), hashOf(oldest)];
  }
}

async function isInToolset(target: RoutedServer, name: string, toolset: CallRules): Promise<boolean> {
  const definition = (await target.connection.awaitItem('tools', name)).list('tools').items.get(name);
  return definition !== undefined && toolset.for(target.registered(definition)) !== undefined;
}

async function followAgain(
  request: Request,
  { connection }: RoutedServer,
  { id, tool: name, createdAt }: TaskReference,
  observer: TaskObserver,
): Promise<CallToolResult> {
  const result = await new TaskFollower(request, connection, { taskId: id, createdAt }, observer).followFrom(undefined);
  const tool = connection.catalogue.list('tools').items.get(name);
  const checks = tool && (await checksFor(connection, tool, request));
  return checkedToolResult(request, connection, name, checks?.output, result);
}

/** Resolves as soon as the server has made a task, or has answered without one. */
async function handleFor(
  run: (observer: TaskObserver) => Promise<CallToolResult>,
  referenceTo: (id: string, fields: Pick<TaskReference, 'createdAt' | 'result'>) => TaskReference,
): Promise<TaskHandle> {
  const status$ = new ReplaySubject<TaskStatus>(1);
  let latest: { status: TaskStatus; follower: TaskFollower } | undefined;
  let onStarted = ignore;
  const started = new Promise<void>((resolve) => (onStarted = resolve));
  const result = run({
    onStatus(status, follower) {
      latest = { status, follower };
      status$.next(status);
      onStarted();
    },
  });
  const end = (status: TaskStatus['status'] | undefined): void => {
    const now = new Date().toISOString();
    const last = latest?.status ?? { status: 'working', createdAt: now, ttlMs: null };
    if (status && !hasEnded(last)) status$.next({ ...last, status, statusMessage: undefined, lastUpdatedAt: now });
    status$.complete();
  };
  result.then(
    () => end('completed'),
    (error: unknown) => end(error instanceof PatchbayError && error.code === 'ABORTED' ? 'cancelled' : undefined),
  );

  const immediateResult = await Promise.race([started, result]);
  const reference = latest
    ? referenceTo(latest.follower.id, { createdAt: latest.status.createdAt })
    : referenceTo(randomUUID(), { result: stringifyAtAnyDepth(withBigInts(immediateResult)) });
  return {
    id: reference.id,
    status$: status$.asObservable(),
    result: () => result,
    async cancel() {
      if (!latest || hasEnded(latest.status)) return;
      const { follower } = latest;
      follower.request.cancel(new PatchbayError('ABORTED', `The task ${quoted(reference.id)} was cancelled.`));
      await follower.cancelOnServer().catch((error: unknown) => {
        // A server refuses with this code if the task has ended meanwhile.
        if (rpcErrorOf(error)?.code !== INVALID_PARAMS) throw follower.request.server?.expose(error, 'SERVER_ERROR');
      });
    },
    toJSON: () => ({ ...reference }),
  };
}

function readReference(given: unknown): TaskReference {
  const value = typeof given === 'string' ? jsonOrNothing(given) : given;
  const { version, id, server, tool, owner, result = '{}' } = isRecord(value) ? value : {};
  const hasResult = typeof result === 'string' && isRecord(jsonOrNothing(result));
  if (version === 1 && hasResult && [id, server, tool, owner].every((field) => typeof field === 'string'))
    return { ...(value as TaskReference) };
  const problem =
    typeof version === 'number' && version > 1 ? 'is from a later release' : "is not what a handle's toJSON() gives";
  throw new PatchbayError('INVALID_ARGUMENTS', `The task to resume ${problem}.`);
}
