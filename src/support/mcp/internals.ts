// What the faces and the core tell each other, beside the public interfaces.
import type { CallOptions, RequestOptions } from '../../contracts/calls.js';
import type { PluginHost } from '../../contracts/context.js';
import type { DeferredCalls } from '../../contracts/deferred.js';
import type { DeferredCall } from '../../contracts/deferred-call.js';
import type { ToolReference } from '../../contracts/tool-provider.js';
import type { Budgets } from '../budget/budget.js';
import type { Hold } from '../budget/hold.js';

/**
 * The key of a request option that only the gateway sets: an object that identifies its client. With it, the request's
 * `context` is only a default, which a toolset's replaces. Code that forwards options must keep it.
 */
export const GATEWAY_CLIENT = Symbol('gateway client');

export const gatewayClientOf = (options: RequestOptions | undefined): object | undefined =>
  (options as { [GATEWAY_CLIENT]?: object } | undefined)?.[GATEWAY_CLIENT];

/** Request options that the package itself has made, and that so need no check. A copy is checked again. */
export abstract class OwnOptions implements RequestOptions {
  declare readonly context?: unknown;
}

/** The key of a request option that only the gateway sets: what its client's request has taken of the budget. */
export const CLIENT_HOLD = Symbol('client hold');

export const clientHoldOf = (options: RequestOptions): Hold | undefined =>
  (options as { [CLIENT_HOLD]?: Hold })[CLIENT_HOLD];

/** Each `TenantPool`'s budgets, of which a gateway takes before it opens a tenant's manager. */
export const poolBudgets = new WeakMap<object, Budgets>();

/** The key of a request option for a method other than `tools/call`: a definition whose `inputSchema` asks for headers. */
export const HEADER_SCHEMA = Symbol('header schema');

/** The key of a call option: by `maxConcurrent`, the semaphores that a `CodeMode` uses in place of its own. */
export const PROGRAM_SLOTS = Symbol('program slots');

/** The key of a call option by which an adapter learns what confirmation decides, before anything is sent. */
export const APPROVAL_HOOKS = Symbol('approval hooks');

export interface ApprovalHooks {
  /** These two are stored with the call, if it is deferred. */
  readonly toolCallId: string;
  readonly requestKey: string;
  /** The call is sent when this resolves. */
  onAllowed(): Promise<void>;
  onDeferred(call: DeferredCall): void;
}

export const approvalHooksOf = (options: RequestOptions | undefined): ApprovalHooks | undefined =>
  (options as { [APPROVAL_HOOKS]?: ApprovalHooks } | undefined)?.[APPROVAL_HOOKS];

const oneCallTools = new WeakSet<object>();

/**
 * Marks an agent tool that makes one call to a server and does nothing else, so that a framework can ask for that call's
 * approval. The mark is on its `execute`, so a copy with another function has none.
 */
export function asOneCall<Tool extends { execute: object }>(tool: Tool): Tool {
  oneCallTools.add(tool.execute);
  return tool;
}

export const isOneCall = (tool: { execute: object } | undefined): boolean => oneCallTools.has(tool?.execute ?? {});

/** The key under which a manager or a toolset has its `ProviderInternals`. */
export const INTERNALS = Symbol('internals');

export interface ProviderInternals {
  /** The same object for a manager and all its toolsets. */
  readonly host: PluginHost;
  /** The manager's, if a call through this provider can be deferred. */
  readonly deferredCalls: DeferredCalls | undefined;
  /** A toolset's `context`. */
  readonly context?: unknown;
  /** Only a toolset has it. Toolsets of one manager that have the same key list the same things. */
  readonly key?: string;
  /** Data that is equal for toolsets with the same key and the same plain bound values. */
  identity?(): unknown;
  /** Whether a server is hidden only because it has not listed its tools yet. */
  mayShowMoreServers?(): boolean;
  /**
   * What a toolset would bind in a call with these options or, without `tool`, all its bound values.
   * The toolset must show the tool. It rejects if a value is missing.
   */
  boundValues?(tool: ToolReference | undefined, options: CallOptions): Promise<Record<string, unknown>>;
}

/** `undefined` for a provider of the application's own. */
export const internalsOf = (provider: object): ProviderInternals | undefined =>
  (provider as { [INTERNALS]?: ProviderInternals })[INTERNALS];

/** Whether two providers of one manager are known to list the same things. They may still bind different values. */
export function listsAlike(one: object, other: object): boolean {
  const key = internalsOf(one)?.key;
  return one === other || (key !== undefined && key === internalsOf(other)?.key);
}
