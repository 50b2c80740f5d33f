import { inspect } from 'node:util';
import type { Logger } from 'winston';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { ServerRequestHandlers } from '../contracts/handlers.js';
import type { Limits } from '../contracts/limits.js';
import type { StorePlugin } from '../contracts/store.js';
import type { TransportContext } from '../contracts/transport.js';
import { isRecord } from '../support/json.js';
import { serverLogger } from '../support/logger.js';
import { SecretSet } from '../support/secrets.js';
import { printable, quoted } from '../support/text.js';
import { Clock } from './clock.js';
import type { ServerSettings } from './settings.js';

/** What one manager gives to all of its servers. */
export interface Environment {
  readonly logger: Logger;
  readonly store: StorePlugin;
  readonly limits: Limits;
  readonly handlers: ServerRequestHandlers;
  readonly tenant: string | undefined;
}

const exposed = new WeakSet<PatchbayError>();

/** What the parts of one server's connection have in common. */
export class ServerContext {
  readonly clock = new Clock();
  readonly secrets: SecretSet;
  readonly logger: Logger;

  constructor(
    readonly name: string,
    readonly settings: ServerSettings,
    readonly environment: Environment,
  ) {
    this.secrets = new SecretSet(settings.config);
    this.logger = serverLogger(environment.logger, name, this.secrets);
  }

  transportContext(signal: AbortSignal): TransportContext {
    const { name, logger, secrets, clock } = this;
    const { limits, store, tenant } = this.environment;
    return { name, signal, logger, secrets, limits, store, tenant, withoutTimeouts: (work) => clock.pauseDuring(work) };
  }

  /** An error that may leave the package: it names the server and holds no secret or escape code. */
  error(code: ErrorCode, message: string, cause?: unknown): PatchbayError {
    const text = `Server ${quoted(this.name)}: ${printable(this.secrets.redact(message))}`;
    return this.#safeError(code, text, this.#withoutSecrets(cause));
  }

  /** An exposed error under another code. */
  recode(error: PatchbayError, code: ErrorCode): PatchbayError {
    return this.#safeError(code, error.message, error.cause);
  }

  /** The same for something caught. `code` is for what is not a `PatchbayError` yet. */
  expose(error: unknown, code: ErrorCode): PatchbayError {
    if (!(error instanceof PatchbayError)) return this.error(code, messageOf(error), error);
    return exposed.has(error) ? error : this.error(error.code, error.message, error.cause);
  }

  aborted(reason: unknown): PatchbayError {
    return this.error('ABORTED', 'The request was aborted.', reason);
  }

  #safeError(code: ErrorCode, message: string, cause: unknown): PatchbayError {
    const error = new PatchbayError(code, message, { server: this.name, cause });
    exposed.add(error);
    return error;
  }

  #withoutSecrets(cause: unknown): unknown {
    if (cause === undefined || this.secrets.isEmpty) return cause;
    const shown = inspect(cause, { depth: 8, maxStringLength: null, maxArrayLength: null, breakLength: Infinity });
    if (this.secrets.redact(shown) === shown) return cause;
    const { code, status } = isRecord(cause) ? cause : {};
    return Object.assign(new Error(this.secrets.redact(messageOf(cause))), { code, status });
  }
}
