import { inspect } from 'node:util';
import type { ClientCapabilities, Implementation } from '@modelcontextprotocol/sdk/types.js';
import { Subject } from 'rxjs';
import type { Logger } from 'winston';
import type { AuthPlugin } from '../contracts/auth.js';
import type { ServerConfig } from '../contracts/config.js';
import type { PluginHost } from '../contracts/context.js';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { ClientFeatures } from '../contracts/handlers.js';
import type { Limits } from '../contracts/limits.js';
import type { TransportContext } from '../contracts/transport.js';
import { Clock, Deadline } from '../protocol/deadline.js';
import type { Request } from '../protocol/request.js';
import { capabilitiesOf } from '../protocol/server-requests.js';
import { RpcError } from '../rpc/rpc-error.js';
import { ignore } from '../support/async/waiting.js';
import type { TenantBudget } from '../support/budget/budget.js';
import { isRecord } from '../support/json/json.js';
import { type LocalSource, LocalValues } from '../support/lock-file/local-values.js';
import type { LockedServer } from '../support/lock-file/offers.js';
import { serverLogger } from '../support/logging/loggers.js';
import { SecretSet } from '../support/secrets/secrets.js';
import { printable, quoted } from '../support/text/text.js';
import { isDeeperThan } from './repair.js';
import { ServerLock } from './server-lock.js';
import type { ServerSettings } from './settings.js';

export type ServerContextFactory = (name: string, settings: ServerSettings, locked?: LockedServer) => ServerContext;

/** A manager's role in a pool. Users cannot set it. */
export interface PoolRole {
  /** Whether the manager runs the servers that tenants share. */
  readonly isShared?: boolean;
  /** Whether its servers are a tenant's own, which a lock need not have. */
  readonly isTenant?: boolean;
  readonly budget?: TenantBudget;
  /** Gives the address guard for one server's connections. */
  readonly guardFor?: (server: string) => TransportContext['guard'];
  /** Throws to refuse a server. An exempt config is not checked again after it has been resolved. */
  readonly checkConfig?: (server: string, config: ServerConfig) => 'exempt' | undefined;
}

interface ManagerSettings {
  readonly features: ClientFeatures;
  readonly bigIntegers: boolean;
  readonly auth: AuthPlugin;
  readonly clientInfo: Implementation | undefined;
}

const exposed = new WeakSet<PatchbayError>();

/** One server's name, settings, logger and secrets, which all parts of its connection use. */
export class ServerContext {
  /** Paused while a transport waits for the user, as during a login. */
  readonly clock = new Clock();
  /** Emits when such a wait begins. */
  readonly paused$ = new Subject<void>();
  readonly secrets: SecretSet;
  readonly logger: Logger;
  readonly limits: Limits;
  /** The manager's own object, so that `setRoots` reaches every server. */
  readonly features: ClientFeatures;
  readonly isShared: boolean | undefined;
  readonly lock: ServerLock | undefined;
  #localValues: LocalValues | undefined;

  constructor(
    readonly name: string,
    /** Only what `Renewals` takes ever changes. */
    public settings: ServerSettings,
    readonly host: PluginHost,
    readonly manager: ManagerSettings,
    private readonly role: PoolRole,
    locked?: LockedServer,
  ) {
    this.secrets = new SecretSet(settings.replaces ?? settings.config);
    this.logger = serverLogger(host.logger, name, this.secrets);
    this.limits = host.limits;
    this.features = manager.features;
    this.isShared = role.isShared;
    this.lock = locked && new ServerLock(this, locked);
  }

  get clientCapabilities(): ClientCapabilities {
    return capabilitiesOf(this.features);
  }

  get localSource(): LocalSource {
    const { replaces, config } = this.settings;
    return {
      config: replaces ? { ...replaces } : { ...config, command: undefined, ...this.address },
      secrets: this.secrets,
    };
  }

  /** The credentials and paths that its definitions may hold. */
  get localValues(): LocalValues {
    return (this.#localValues ??= new LocalValues([this.localSource], 'credentials'));
  }

  /** The budget of the tenant whose own server this is. */
  get budget(): TenantBudget | undefined {
    return this.role.budget;
  }

  transportContext(signal: AbortSignal): TransportContext {
    const { name, logger, secrets, limits, host, isShared, budget } = this;
    const { store, tenant } = host;
    const { auth, clientInfo } = this.manager;
    const guard = this.role.guardFor?.(name);
    const withoutTimeouts = <T>(work: () => Promise<T>): Promise<T> =>
      this.clock.pauseDuring(() => (this.paused$.next(), work()));
    const ofManager = { limits, store, tenant, host, auth, clientInfo, isShared, budget };
    return { name, signal, logger, secrets, guard, withoutTimeouts, ...ofManager };
  }

  /** Starts the timer that cancels a request with `TIMEOUT`. */
  deadlineFor(request: Request, silenceMs = request.timeout ?? this.settings.timeout): Deadline {
    // An event stream may be quiet for any time, so only its caller can give it a timeout.
    if (request.isStream && request.timeout === undefined) return new Deadline(this.clock, Infinity, Infinity, ignore);
    const { config, timeout, maxTotalTimeout } = this.settings;
    const totalMs = config.maxTotalTimeout ?? Math.max(request.timeout ?? timeout, maxTotalTimeout);
    return new Deadline(this.clock, silenceMs, totalMs, (bound) => {
      const cause = bound === 'silence' ? `timeout, ${silenceMs} ms of silence` : `total timeout, ${totalMs} ms`;
      const option = bound === 'silence' ? 'timeout' : 'maxTotalTimeout';
      request.cancel(
        this.error('TIMEOUT', `${request.method} reached its ${cause}. Raise "${option}" if it needs longer.`),
      );
    });
  }

  /** Identifies the server, whatever its other settings. Approvals are stored under it, so its form must not change. */
  get address(): Record<string, unknown> {
    const { config, script } = this.settings;
    const { type, command, args, url } = config;
    if (script === undefined) return { type, command, args, url };
    // The arguments before a script belong to its interpreter, and change with that one's version.
    return { script, args: Array.isArray(args) ? args.slice(args.indexOf(script) + 1) : [] };
  }

  /** An error that is safe to show to users: it names the server and holds no secret or escape code. */
  error(code: ErrorCode, message: string, cause?: unknown): PatchbayError {
    const text = `Server ${quoted(this.name)}: ${printable(this.secrets.redact(message))}`;
    return this.recode({ message: text, cause: this.#withoutSecrets(cause) }, code);
  }

  /** Gives a code to a message and a cause that are already safe to show, such as those of an exposed error. */
  recode({ message, cause }: Pick<Error, 'message' | 'cause'>, code: ErrorCode): PatchbayError {
    const error = new PatchbayError(code, message, { server: this.name, cause });
    exposed.add(error);
    return error;
  }

  /** Like `error`, for a caught value. `code` is used unless that is a `PatchbayError` already. */
  expose(error: unknown, code: ErrorCode): PatchbayError {
    if (!(error instanceof PatchbayError)) return this.error(code, messageOf(error), error);
    return exposed.has(error) ? error : this.error(error.code, error.message, error.cause);
  }

  #withoutSecrets(cause: unknown): unknown {
    if (cause === undefined || this.secrets.isEmpty) return cause;
    const shown = inspect(cause, { depth: 8, maxStringLength: null, maxArrayLength: null, breakLength: Infinity });
    if (this.secrets.redact(shown) === shown) return cause;
    const { code, status } = isRecord(cause) ? cause : {};
    const hasData = cause instanceof RpcError && !isDeeperThan(cause.data, this.limits.maxSchemaDepth);
    const data = hasData ? { data: this.secrets.redactWithin(cause.data) } : {};
    return Object.assign(new Error(this.secrets.redact(messageOf(cause))), { code, status, ...data });
  }
}
