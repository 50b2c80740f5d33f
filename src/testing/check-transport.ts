import winston from 'winston';
import type { TransportConfig } from '../contracts/config.js';
import { messageOf } from '../contracts/errors.js';
import { DEFAULT_LIMITS } from '../contracts/limits.js';
import type { TransportContext, TransportPlugin } from '../contracts/transport.js';
import { MemoryStore } from '../index.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { SecretSet } from '../support/secrets/secrets.js';
import { ignore } from '../support/async/waiting.js';
import { Probe, step } from './probe.js';
import { connects, keepsIntegers, noticesLoss, CONTRACT_CHECKS, type ContractCheck } from './contract-checks.js';

const DEFAULT_TIMEOUT_MS = 5000;

export interface TransportCheckOptions {
  /** Breaks the open connection from the server's side. If given, the last check is that the transport notices. */
  readonly dropConnection?: () => unknown;
  /**
   * The name of a tool that returns its arguments as `structuredContent`, on a server that does not round integers.
   * If given, integers past 2^53 are checked in both directions.
   */
  readonly echoTool?: string;
  /** The longest wait for any one step, in milliseconds. By default, five seconds. */
  readonly timeout?: number;
}

const OPTION_RULES: Rules<TransportCheckOptions> = {
  dropConnection: rules.function,
  echoTool: rules.text,
  timeout: rules.duration,
};

/**
 * Checks a transport plugin against the contract, under any test runner. `config` must reach an MCP server that
 * answers `initialize` and takes one connection after another. Rejects with an error that lists each broken rule.
 */
export async function checkTransportPlugin<Type extends string>(
  plugin: TransportPlugin<Type>,
  config: Omit<TransportConfig<NoInfer<Type>>, 'type'>,
  options: TransportCheckOptions = {},
): Promise<void> {
  checkOptions('checkTransportPlugin', options, OPTION_RULES);
  const { dropConnection, echoTool, timeout = DEFAULT_TIMEOUT_MS } = options;
  if (typeof plugin?.type !== 'string' || plugin.type === '' || typeof plugin.create !== 'function') {
    throw new TypeError('A transport plugin is an object with a "type" string and a create() method.');
  }
  const failures: Error[] = [];
  const fullConfig = { ...config, type: plugin.type } as TransportConfig<Type>;

  async function check(name: string, rule: ContractCheck): Promise<void> {
    const probes: Probe[] = [];
    const ending = new AbortController();
    const create = async (): Promise<Probe> => {
      const context = contextFor(fullConfig, ending.signal);
      const probe = new Probe(await step('create()', timeout, () => plugin.create(fullConfig, context)), timeout);
      probes.push(probe);
      return probe;
    };
    await rule(create).catch((cause: unknown) => failures.push(new Error(`${name}: ${messageOf(cause)}`, { cause })));
    await Promise.all(probes.map((probe) => probe.close().catch(ignore)));
    ending.abort();
  }

  await check('It connects and carries a request', connects);
  // If the first check fails, every other one would fail for the same reason.
  if (failures.length === 0) {
    for (const [name, rule] of Object.entries(CONTRACT_CHECKS)) await check(name, rule);
    if (echoTool) await check('Large integers stay exact', keepsIntegers(echoTool));
    if (dropConnection) await check('A lost connection is reported', noticesLoss(dropConnection));
  }
  if (failures.length === 0) return;
  const list = failures.map(({ message }) => `\n- ${message}`).join('');
  throw new Error(`The transport plugin "${plugin.type}" breaks the contract:${list}`, { cause: failures[0] });
}

function contextFor(config: object, signal: AbortSignal): TransportContext {
  const services = { logger: winston.createLogger({ silent: true }), limits: DEFAULT_LIMITS, store: new MemoryStore() };
  return {
    ...services,
    name: 'contract-check',
    signal,
    secrets: new SecretSet(config),
    host: { ...services, tenant: undefined, waitUntil: (work) => void work.catch(ignore), isPurged: async () => false },
    withoutTimeouts: (work) => work(),
  };
}
