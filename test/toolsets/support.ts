import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';

/** A tool whose parameters are texts, all required. */
export const taking = (name, parameters, more = {}) =>
  tool(name, {
    inputSchema: {
      type: 'object',
      properties: Object.fromEntries(parameters.map((parameter) => [parameter, { type: 'string' }])),
      required: parameters,
    },
    ...more,
  });

/** A manager with a puppet for each of `servers`, which are puppets' options or lists of tools. */
export async function connect(servers, { start, configs = {}, ...options } = {}) {
  const log = recordingLogger();
  const manager = testManager({ logger: log.logger, ...options });
  const puppets = {};
  for (const [label, given] of Object.entries(servers))
    puppets[label] = await startPuppet({ label, ...(Array.isArray(given) ? { tools: given } : given) });
  const entries = Object.entries(puppets).map(([name, puppet]) => [name, puppet.config(configs[name])]);
  await manager.initializeFromConfig(Object.fromEntries(entries), 'lenient', start);
  return { manager, log, ...puppets };
}

export const namesIn = async (toolset) => Object.keys(await toolset.getAllTools());
export const serversIn = (toolset) => toolset.servers().map(({ name }) => name);
export const sentTo = (puppet) => puppet.paramsOf('tools/call').map((params) => params.arguments);

/** The error with which a promise rejects. */
export const failure = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`It gave ${JSON.stringify(value)}.`)),
    (error) => error,
  );
