import { expect } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';

export const OK = 'ok';
export const UNFINISHED = expect.stringContaining('the check could not finish');
export const taking = (properties, more = {}) => ({ type: 'object', properties, ...more });

/** `OK`, or the message of a refusal by validation. */
export const outcomeOf = (call) =>
  call.then(
    () => OK,
    (error) => (['INVALID_ARGUMENTS', 'INVALID_RESULT'].includes(error.code) ? error.message : Promise.reject(error)),
  );

/** Connects a server with these tools. Each gives its arguments back as its structured result. */
export async function serving(tools) {
  const puppet = await startPuppet({
    tools,
    answers: { 'tools/call': (params) => ({ ...text('done'), structuredContent: params.arguments }) },
  });
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ logger });
  await manager.connectServer('s', puppet.config());
  return { puppet, manager, warnings };
}

/** A tool with one schema, and `call`, which gives the outcome for some arguments. */
export async function checking(schema, which = 'inputSchema') {
  const served = await serving([tool('t', { [which]: { type: 'object', ...schema } })]);
  return { ...served, call: (args) => outcomeOf(served.manager.executeTool('t', args)) };
}
