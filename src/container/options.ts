import type { Logger } from 'winston';
import { TerminalPrompt } from '../../plugins/confirmation/index.js';
import { FileStore } from '../../plugins/stores/file.js';
import { MemoryStore } from '../../plugins/stores/memory.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { ClientFeatures } from '../contracts/handlers.js';
import { DEFAULT_LIMITS, type Limits } from '../contracts/limits.js';
import type { Naming, NamingFunction, NamingPolicy } from '../contracts/naming.js';
import type { ClientManagerOptions, ConnectionOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { firstWins, namingFunction } from '../registry/names.js';
import { copyJson, isRecord } from '../support/json.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';

// From the options, as a user writes them, to what is bound.

export const invalidOption = (problem: string): PatchbayError => new PatchbayError('INVALID_CONFIG', problem);

const OPTION_NAMES = Object.keys({
  bigIntegers: true,
  capabilities: true,
  confirmation: true,
  extensions: true,
  interceptors: true,
  limits: true,
  logger: true,
  middleware: true,
  modules: true,
  naming: true,
  oauth: true,
  onElicitation: true,
  onElicitationComplete: true,
  onSampling: true,
  roots: true,
  samplingTools: true,
  search: true,
  stateDir: true,
  store: true,
  tenant: true,
  transports: true,
} satisfies Record<keyof ClientManagerOptions, true>);

/** Not an error, since the types let an application pass its own wider settings object. */
export function warnOfUnknownOptions(options: ClientManagerOptions, logger: Logger): void {
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined || OPTION_NAMES.includes(name)) continue;
    logger.warn(`The option ${quoted(name)} is unknown, and has no effect.${suggestionFor(name, OPTION_NAMES)}`);
  }
}

const FIXED_ANSWERS = {
  allow: { requestConfirmation: async () => true },
  deny: { requestConfirmation: async () => false },
};

export function confirmationFor(choice: unknown): ConfirmationPlugin {
  if (choice === 'prompt') return new TerminalPrompt();
  if (choice === 'allow' || choice === 'deny') return FIXED_ANSWERS[choice];
  if (typeof (choice as Partial<ConfirmationPlugin> | null)?.requestConfirmation === 'function')
    return choice as ConfirmationPlugin;
  throw invalidOption(`"confirmation" takes 'prompt', 'allow', 'deny', and objects with a requestConfirmation method.`);
}

export function storeFor({ store, stateDir }: ConnectionOptions): StorePlugin {
  if (store && stateDir !== undefined) throw invalidOption('Give "stateDir" or "store", not both.');
  return store ?? (stateDir === undefined ? new MemoryStore() : new FileStore(stateDir));
}

export function featuresFor(options: ConnectionOptions): ClientFeatures {
  const {
    onElicitation,
    onElicitationComplete,
    onSampling,
    samplingTools,
    roots,
    capabilities,
    extensions = {},
  } = options;
  if (
    !isRecord(extensions) ||
    !Object.entries(extensions).every(([id, settings]) => id.includes('/') && isRecord(settings))
  ) {
    throw invalidOption(
      `"extensions" takes an object of settings for each id, as in { 'io.modelcontextprotocol/ui': {} }.`,
    );
  }
  return {
    onElicitation,
    onElicitationComplete,
    onSampling,
    samplingTools: samplingTools || undefined,
    roots,
    capabilities: copyJson(capabilities),
    extensions: Object.keys(extensions).length > 0 ? copyJson(extensions) : undefined,
  };
}

export function limitsFor({ limits = {} }: ConnectionOptions): Limits {
  const given = Object.entries(limits).filter(([, value]) => value !== undefined);
  for (const [name, value] of given) {
    if (!Object.hasOwn(DEFAULT_LIMITS, name)) {
      throw invalidOption(`There is no limit ${quoted(name)}. There are ${Object.keys(DEFAULT_LIMITS).join(', ')}.`);
    }
    if (typeof value !== 'number' || !(value > 0)) throw invalidOption(`"limits.${name}" must be a positive number.`);
  }
  return { ...DEFAULT_LIMITS, ...Object.fromEntries(given) };
}

/** A user's function that fails for one tool must not cost the tool, or leave the registry half updated. */
export function namingFor(naming: Naming, logger: Logger): NamingPolicy {
  const given = namingFunction(naming);
  if (!given) throw invalidOption(`"naming" must be 'first-wins', 'qualified' or a function.`);
  const propose: NamingFunction = (request) => {
    try {
      const name: unknown = given(request);
      if (typeof name === 'string' && name !== '') return name;
      throw new Error('It gave no name.');
    } catch (error) {
      logger.warn(
        `The naming function failed for ${quoted(request.name)}, so the default is used: ${messageOf(error)}`,
      );
      return firstWins(request);
    }
  };
  return { propose, dependsOnOrder: naming !== 'qualified' };
}
