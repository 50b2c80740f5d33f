import type { Logger } from 'winston';
import { publicAddressesOnly } from '../../plugins/http/public-addresses.js';
import { FileStore } from '../../plugins/stores/file.js';
import { MemoryStore } from '../../plugins/stores/memory.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { ClientFeatures } from '../contracts/handlers.js';
import { DEFAULT_LIMITS, type Limits } from '../contracts/limits.js';
import type { Naming, NamingFunction, NamingPolicy } from '../contracts/naming.js';
import type { ClientManagerOptions, ConnectionOptions, GuardOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { copyJson } from '../support/json/json.js';
import { LockFile } from '../support/lock-file/lock-file.js';
import { quoted } from '../support/text/text.js';

export const invalidOption = (problem: string): PatchbayError => new PatchbayError('INVALID_CONFIG', problem);

export function storeFor({ store, stateDir }: ConnectionOptions): StorePlugin {
  if (store && stateDir !== undefined) throw invalidOption('Give "stateDir" or "store", not both.');
  return store ?? (stateDir === undefined ? new MemoryStore() : new FileStore(stateDir));
}

export const lockFor = ({ lock }: ClientManagerOptions): LockFile | undefined =>
  lock === undefined ? undefined : LockFile.read(lock);

/** By default a tenant's server may use the built-in remote transports, on public addresses. */
export function guardSettingsFor(options: GuardOptions): Required<GuardOptions> {
  const { types = ['http', 'sse', 'websocket'], exempt = {}, allowRequest = publicAddressesOnly } = options;
  return { types: [...types], exempt, allowRequest };
}

export function featuresFor(options: ConnectionOptions): ClientFeatures {
  const { onElicitation, onElicitationComplete, onSampling, roots, extensions = {} } = options;
  return {
    onElicitation,
    onElicitationComplete,
    onSampling,
    samplingTools: options.samplingTools || undefined,
    roots,
    capabilities: copyJson(options.capabilities),
    extensions: Object.keys(extensions).length > 0 ? copyJson(extensions) : undefined,
  };
}

export function limitsFor({ limits = {} }: ConnectionOptions): Limits {
  const given = Object.entries(limits).filter(([, value]) => value !== undefined);
  return { ...DEFAULT_LIMITS, ...Object.fromEntries(given) };
}

const qualified: NamingFunction = ({ server, name }) => `${server}__${name}`;
const firstWins: NamingFunction = (request) => (request.taken ? qualified(request) : request.name);

/** If the user's naming function fails for a tool, the default name is used, so that the registry stays consistent. */
export function namingFor(naming: Naming, scope: string | undefined, logger: Logger): NamingPolicy {
  const given = naming === 'first-wins' ? firstWins : naming === 'qualified' ? qualified : naming;
  if (typeof given !== 'function') throw invalidOption(`"naming" must be 'first-wins', 'qualified' or a function.`);
  const propose: NamingFunction = (request) => {
    try {
      const name: unknown = given(request);
      if (typeof name === 'string' && name !== '') return name;
      throw new Error('It gave no name.');
    } catch (error) {
      const problem = `The naming function failed for ${quoted(request.name)}`;
      logger.warn(`${problem}, so the default is used: ${messageOf(error)}`);
      return firstWins(request);
    }
  };
  return { propose, dependsOnOrder: naming !== 'qualified', scope };
}
