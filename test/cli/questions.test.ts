import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { linesOf } from '../support/index.js';
import { desk, user } from './support.js';

const properties = {
  email: { type: 'string', format: 'email', title: 'Your address' },
  seats: { type: 'integer', minimum: 1, default: 2 },
  window: { type: 'boolean' },
  meal: {
    type: 'string',
    oneOf: [
      { const: 'v', title: 'Vegetarian' },
      { const: 'f', title: 'Fish' },
    ],
  },
  extras: { type: 'array', items: { type: 'string', enum: ['wifi', 'lounge', 'bags'] } },
  note: { type: 'string' },
};
const form = {
  message: 'Who travels?\u001b]0;owned\u0007',
  requestedSchema: { type: 'object', properties, required: ['email'] },
};
const oneField = { message: 'Name?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } };
const page = (url) => ({ mode: 'url', message: 'Pay here.', elicitationId: '1', url });

function ask(request, serverArgs = []) {
  const { cwd, inTerminal } = user({ desk: desk({}, serverArgs) });
  writeFileSync(join(cwd, 'request.json'), JSON.stringify(request));
  const terminal = inTerminal('exec patchbay call ask request@=request.json', { BROWSER: 'browser' });
  const answer = async () => {
    expect(await terminal.exited).toBe(0);
    return JSON.parse(/\{"action.*\}/.exec(terminal.screen())[0]);
  };
  return { ...terminal, cwd, answer };
}

describe('a form on a real terminal', () => {
  it.each([[[]], [['--stateless']]])(
    'is asked field by field until each value is valid, with %j',
    async (serverArgs) => {
      const { after, answer, output } = ask(form, serverArgs);
      await after('"desk" asks: Who travels?');
      await after('Your address (email):', '\r');
      await after('required', 'nobody\r');
      await after('must match format', 'a@example.test\r');
      await after('seats (integer) [2]:', '0\r');
      await after('must be >= 1', '\r');
      await after('window', 'y\r');
      await after('2. Fish (f)', '3\r');
      await after('from 1 to 2', '2\r');
      await after('extras', 'bags, 1\r');
      await after('note', '\r');
      await after('Send these answers?', '\r');
      const content = { email: 'a@example.test', seats: 2, window: true, meal: 'f', extras: ['bags', 'wifi'] };
      expect(await answer()).toEqual({ action: 'accept', content });
      expect(output()).not.toContain('\u001b]0;');
    },
  );

  it.each([
    ['edited', 'first\re\rsecond\ry\r', { action: 'accept', content: { name: 'second' } }],
    ['declined', 'first\rn\r', { action: 'decline' }],
    ['cancelled', '\x04', { action: 'cancel' }],
  ])('can be %s', async (_, keys, expected) => {
    const { after, answer } = ask(oneField);
    await after('name (optional):', keys);
    expect(await answer()).toEqual(expected);
  });

  it('ends the command at Ctrl-C', async () => {
    const { after, exited } = ask(oneField);
    await after('name (optional):', '\x03');
    expect(await exited).toBe(130);
  });
});

describe('a URL on a real terminal', () => {
  it.runIf(process.platform === 'linux').each([
    ['y', 'accept', ['http://127.0.0.1:1/pay?a=1&b=$(x)']],
    ['m', 'accept', []],
    ['', 'decline', []],
  ])('is shown, and the answer %j means %s', async (key, action, opened) => {
    const { after, answer, bin, cwd } = ask(page('http://127.0.0.1:1/pay?a=1&b=$(x)'));
    writeFileSync(join(bin, 'browser'), `#!/bin/sh\necho "$1" >> "${cwd}/opened"\n`, { mode: 0o755 });
    await after('http://127.0.0.1:1/pay?a=1&b=$(x)');
    await after('Open this page on 127.0.0.1:1?', `${key}\r`);
    expect(await answer()).toEqual({ action });
    await expect.poll(() => linesOf(join(cwd, 'opened'))).toEqual(opened);
  });

  it("is refused, and not shown, if it is not a web page's", async () => {
    const { exited, screen } = ask(page('file:///tmp/none'));
    await exited;
    expect(screen()).toContain('its URL must start with https:// or http://');
    expect(screen()).not.toContain('file:');
  });
});

it('declares forms and URLs on a terminal, and neither in a pipe', async () => {
  const { screen, exited } = user({ desk: desk() }).inTerminal(
    'patchbay call capabilities; patchbay call capabilities | cat',
  );
  await exited;
  const declared = screen()
    .match(/\{.*\}/g)
    .map((json) => Object.keys(JSON.parse(json).elicitation ?? {}));
  expect(declared).toEqual([['form', 'url'], []]);
});
