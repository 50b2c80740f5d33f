import { CodeMode } from 'mcp-patchbay/code-mode';
import { onTestFinished } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { never, Puppet, text, tool } from '../support/puppet.js';

const ADD = tool('add', {
  description: 'Add two numbers.',
  inputSchema: { type: 'object', properties: { a: { type: 'number' }, b: { type: 'number' } }, required: ['a', 'b'] },
  outputSchema: { type: 'object', properties: { sum: { type: 'number' } }, required: ['sum'] },
});
const ANSWERS = {
  add: ({ a, b }) => ({ ...text('see the data'), structuredContent: { sum: a + b } }),
  'say-it': ({ words = '', times = 1 }) => text(words.repeat(times)),
  reply: (result) => result,
  fail: () => ({ ...text('No such order.'), structuredContent: { status: 404 }, isError: true }),
  hang: never,
};

/** Code mode over one server, `shop`. */
export async function setUp(options = {}, managerOptions = {}, moreTools = []) {
  const tools = [ADD, 'say-it', 'reply', 'fail', 'hang', ...moreTools];
  const puppet = await Puppet.start({ tools });
  onTestFinished(() => puppet.stop());
  puppet.answers['tools/call'] = ({ name, arguments: args }) => (ANSWERS[name] ?? (() => text(name)))(args);
  const manager = testManager(managerOptions);
  await manager.connectServer('shop', puppet.config());
  const code = new CodeMode(manager, options);
  const valueOf = async (program, callOptions?) => (await code.run(program, callOptions)).value;
  const errorOf = (program, callOptions?) =>
    code.run(program, callOptions).then(
      (result) => Promise.reject(new Error(`It returned ${JSON.stringify(result)}.`)),
      (error) => error,
    );
  return { puppet, manager, code, valueOf, errorOf };
}

/** Runs programs as a model does. Each gives its text, after "! " if it is an error, and how many calls it made. */
export async function asModel(moreTools = []) {
  const { code, puppet } = await setUp({}, {}, moreTools);
  return async (program) => {
    const before = puppet.paramsOf('tools/call').length;
    const result = await code.getAllTools()[1].execute({ code: program });
    const calls = puppet.paramsOf('tools/call').length - before;
    return { text: `${result.isError ? '! ' : ''}${textOf(result)}`, calls };
  };
}
