import winston from 'winston';
import type { InMemoryServer, TransportConfig } from '../../contracts/config.js';
import { DEFAULT_LIMITS, type Limits } from '../../contracts/limits.js';
import type { TransportContext, TransportPlugin } from '../../contracts/transport.js';
import { MemoryStore } from '../../index.js';
import { ignore } from '../../support/async/waiting.js';
import { checkOptions, type Rules, rules } from '../../support/options/check.js';
import { SecretSet } from '../../support/secrets/secrets.js';
import { SCRIPTED_RULES } from './scripted-rules.js';
import { ScriptedServer } from './scripted-server.js';
import { DEFAULT_TIMEOUT_MS, Findings, step } from './steps.js';
import { TransportProbe } from './transport-probe.js';
import {
  connects,
  type CreateProbe,
  FIRST_TRANSPORT_RULE,
  optionalRules,
  TRANSPORT_RULES,
  type TransportRule,
} from './transport-rules.js';

export interface TransportCheckOptions {
  /** Breaks the open connection from the server's side. If given, the last check is that the transport notices. */
  readonly dropConnection?: () => unknown;
  /**
   * The name of a tool that returns its arguments as `structuredContent`, on a server that does not round integers.
   * If given, integers past 2^53 are checked in both directions.
   */
  readonly echoTool?: string;
  /**
   * Is given the checker's own MCP server before anything connects. Call `server.connect(transport)` for each
   * connection that `config` leads to. If given, messages of every kind are checked from both ends.
   */
  readonly serve?: (server: InMemoryServer) => unknown;
  /** The longest wait for any one step, in milliseconds. By default, five seconds. */
  readonly timeout?: number;
}

const OPTION_RULES: Rules<TransportCheckOptions> = {
  dropConnection: rules.function,
  echoTool: rules.text,
  serve: rules.function,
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
  const { dropConnection, echoTool, serve, timeout = DEFAULT_TIMEOUT_MS } = options;
  if (typeof plugin?.type !== 'string' || plugin.type === '' || typeof plugin.create !== 'function') {
    throw new TypeError('A transport plugin is an object with a "type" string and a create() method.');
  }
  const findings = new Findings(`The transport plugin "${plugin.type}"`);
  const fullConfig = { ...config, type: plugin.type } as TransportConfig<Type>;
  const server = new ScriptedServer(timeout);
  if (serve) await step('serve()', timeout, () => serve({ connect: server.connect }));

  async function check(name: string, rule: TransportRule): Promise<void> {
    const probes: TransportProbe[] = [];
    const ending = new AbortController();
    const create: CreateProbe = async (limits) => {
      const context = contextFor(fullConfig, ending.signal, { ...DEFAULT_LIMITS, ...limits });
      const transport = await step('create()', timeout, () => plugin.create(fullConfig, context));
      probes.push(new TransportProbe(transport, timeout));
      return probes.at(-1)!;
    };
    await findings.check(name, () => rule(create));
    await Promise.all(probes.map((probe) => probe.close().catch(ignore)));
    await Promise.all(server.ends.splice(0).map((end) => end.close().catch(ignore)));
    ending.abort();
  }

  await check(FIRST_TRANSPORT_RULE, connects);
  // If the first check fails, every other one would fail for the same reason.
  findings.throwIfAny();
  for (const [name, rule] of Object.entries(TRANSPORT_RULES)) await check(name, rule);
  if (serve)
    for (const [name, rule] of Object.entries(SCRIPTED_RULES)) await check(name, (create) => rule(create, server));
  for (const [name, rule] of Object.entries(optionalRules(echoTool, dropConnection))) await check(name, rule);
  findings.throwIfAny();
}

function contextFor(config: object, signal: AbortSignal, limits: Limits): TransportContext {
  const services = { logger: winston.createLogger({ silent: true }), limits, store: new MemoryStore() };
  return {
    ...services,
    name: 'contract-check',
    signal,
    secrets: new SecretSet(config),
    host: { ...services, tenant: undefined, waitUntil: (work) => void work.catch(ignore), isPurged: async () => false },
    withoutTimeouts: (work) => work(),
    waitOutRateLimit: (send) => send(),
  };
}
