import { once } from 'node:events';
import { MCPProcess } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isRunning, recordingLogger } from '../support/index.js';
import { unixOnly } from '../support/platform.js';

/** A plain JSON-RPC child. `source` runs first, and may use `say`. */
function child(source = '', options = {}) {
  const program = `
    const say = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
    ${source};
    require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
      const { id, method, params, ...outcome } = JSON.parse(line);
      if (method === 'add') setTimeout(() => say({ id, result: params[0] + params[1] }), params[2]);
      else if (method === 'big') say({ id, result: 'x'.repeat(params[0]) });
      else if (method === 'exit') process.exit(4);
      else if (method === undefined || id === undefined) say({ method: 'heard', params: { method, ...outcome } });
      else if (method !== 'hang') say({ id, error: { code: -32601, message: 'Unknown' } });
    });`;
  const { logger } = recordingLogger();
  const rpc = new MCPProcess({ command: process.execPath, args: ['-e', program], logger, ...options });
  onTestFinished(() => rpc.close());
  return rpc;
}

async function started(source = '', options = {}) {
  const rpc = child(source, options);
  await rpc.start();
  return rpc;
}

test('responses are matched by id, in any order, and an error response is whole', async () => {
  const rpc = await started();
  const responses = await Promise.all([
    rpc.send({ jsonrpc: '2.0', id: 1, method: 'add', params: [1, 2, 50] }),
    rpc.send({ jsonrpc: '2.0', id: '1', method: 'add', params: [3, 4, 0] }),
    rpc.send({ method: 'other' }),
  ]);
  expect(responses).toEqual([
    { jsonrpc: '2.0', id: 1, result: 3 },
    { jsonrpc: '2.0', id: '1', result: 7 },
    { jsonrpc: '2.0', id: 2, error: { code: -32601, message: 'Unknown' } },
  ]);
});

test('the first JSON object is the handshake, once', async () => {
  const rpc = await started(`console.log('booting {'); console.log('{"ready":true}'); console.log('{"more":1}')`);
  const handshake = vi.fn();
  rpc.on('handshake', handshake);
  await rpc.send({ method: 'add', params: [1, 1] });
  expect(handshake.mock.calls).toEqual([[{ ready: true }]]);
});

test('notifications and requests go both ways', async () => {
  const rpc = await started(`say({ id: 'q', method: 'ask' })`);
  rpc.on('request', ({ id }) => void rpc.write({ id, result: 42 }));
  expect(await once(rpc, 'notification')).toMatchObject([{ params: { result: 42 } }]);
  const [heard] = await Promise.all([once(rpc, 'notification'), rpc.write({ method: 'hello' })]);
  expect(heard).toMatchObject([{ params: { method: 'hello' } }]);
});

test('a request that nobody listens for is refused', async () => {
  const rpc = await started(`say({ id: 'q', method: 'ask' })`);
  expect(await once(rpc, 'notification')).toMatchObject([{ params: { error: { code: -32601 } } }]);
});

test('a listener that throws loses no message', async () => {
  const rpc = await started(`say({ method: 'first' })`);
  rpc.on('notification', () => {
    throw new Error('A bug.');
  });
  expect(await rpc.send({ method: 'add', params: [1, 1] })).toMatchObject({ result: 2 });
});

test.each(['requestTimeoutMs', 'startupTimeoutMs'])('%s bounds a request', async (option) => {
  const rpc = await started('', { [option]: 50 });
  const timeout = { code: 'TIMEOUT', message: expect.stringMatching(new RegExp(`timeout.*${option}`)) };
  await expect(rpc.send({ method: 'hang' })).rejects.toMatchObject(timeout);
});

test('startupTimeoutMs does not bound a child that has spoken', async () => {
  const rpc = await started(`console.log('{}')`, { startupTimeoutMs: 10 });
  await once(rpc, 'handshake');
  expect(await rpc.send({ method: 'add', params: [1, 1, 100] })).toMatchObject({ result: 2 });
});

test('misuse and a large answer fail one request and spoil nothing', async () => {
  const rpc = child('', { limits: { maxMessageBytes: 1000 } });
  await expect(rpc.send({ method: 'add' })).rejects.toThrow(/start\(\)/);
  void rpc.start();
  const first = rpc.send({ id: 1, method: 'add', params: [1, 1] });
  await expect(rpc.send({ id: 1, method: 'add' })).rejects.toThrow(/still waiting/);
  await expect(rpc.send({ method: 'add', params: [globalThis] })).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
  await expect(rpc.send({ method: 'big', params: [5000] })).rejects.toMatchObject({ code: 'TOO_LARGE' });
  expect(await first).toMatchObject({ result: 2 });
});

test('an exit fails what is pending, and is told with or without an error listener', async () => {
  const rpc = await started(`process.stderr.write('last words')`);
  const [stderr, exit] = [vi.fn(), vi.fn()];
  rpc.on('stderr', stderr).on('exit', exit);
  await expect(rpc.send({ method: 'exit' })).rejects.toThrow(/may have run.*code 4.*last words/s);
  expect([stderr.mock.calls, exit.mock.calls]).toEqual([[['last words']], [[4, null]]]);
  await expect(rpc.send({ method: 'add' })).rejects.toMatchObject({ code: 'CONNECT_FAILED' });
});

test('the exit can be awaited, and an error follows it', async () => {
  const [rpc, error] = [await started('process.exit(5)'), vi.fn()];
  expect(await once(rpc.on('error', error), 'exit')).toEqual([5, null]);
  expect(error.mock.calls).toMatchObject([[{ code: 'CONNECT_FAILED' }]]);
});

test('an answer just before the exit arrives, even after noise and with no line break', async () => {
  const rpc = await started(`process.stdin.on('data', () => {
    require('fs').writeSync(1, '{"log":{"jsonrpc":"2.0","id":1,"result":"last"}');
    process.exit(0);
  })`);
  expect(await rpc.send({ id: 1, method: 'hang' })).toMatchObject({ result: 'last' });
});

test.each([
  ['stdin', '', [0, null]],
  ['SIGTERM', 'setTimeout(() => {}, 60_000)', [null, 'SIGTERM']],
  ['SIGKILL', `setTimeout(() => {}, 60_000); process.on('SIGTERM', () => {})`, [null, 'SIGKILL']],
])('close goes as far as %s', async (step, source, status) => {
  if (step !== 'stdin') unixOnly('signals');
  const rpc = await started(source, { shutdownTimeoutMs: step === 'stdin' ? 20_000 : 600 });
  const [exit, error] = [vi.fn(), vi.fn()];
  await rpc.on('exit', exit).on('error', error).send({ method: 'other' });
  const pending = rpc.send({ method: 'hang' }).catch(({ code }) => code);
  await Promise.all([rpc.close(), rpc.close()]);
  expect([await pending, isRunning(rpc.pid)]).toEqual(['CLOSED', false]);
  expect([exit.mock.calls, error.mock.calls]).toEqual([[status], []]);
});

test('a close during start leaves no process and no listener', async () => {
  const listeners = process.listenerCount('exit');
  const rpc = child();
  await Promise.all([rpc.start(), rpc.close()]);
  expect([isRunning(rpc.pid), process.listenerCount('exit')]).toEqual([false, listeners]);
});

test('the debug log shows the handshake, noise, parse errors, stderr and the exit', async () => {
  const { logger, entries } = recordingLogger();
  const rpc = await started(`console.log('banner\\n{"a":NaN}\\n{"hi":1}'); console.error('warming up')`, { logger });
  await rpc.send({ method: 'other' });
  await rpc.close();
  expect(entries.map(({ message }) => message)).toEqual(
    expect.arrayContaining([
      'Skipped noise on stdout: banner',
      'Parse error on stdout: {"a":NaN}',
      'Handshake: {"hi":1}',
      'stderr: warming up',
      `Process ${rpc.pid} exited with code 0.`,
    ]),
  );
});

test('U+2028 and U+2029 are written as escapes, which no reader takes for the end of a line', async () => {
  const rpc = await started(`process.stdin.on('data', (bytes) => say({ method: 'raw', params: [String(bytes)] }))`);
  const raw = once(rpc, 'notification');
  expect(await rpc.send({ method: 'add', params: ['a\u2028', '\u2029b', 0] })).toMatchObject({
    result: 'a\u2028\u2029b',
  });
  expect((await raw)[0].params[0]).toContain(String.raw`"a\u2028","\u2029b"`);
});

test('a long queue is written in order, without the requests that were cancelled while they waited', async () => {
  unixOnly('the child is woken by a signal');
  // The child stops reading at request 200 until it gets a signal, so the later requests stay queued.
  const program = `
    const ids = [];
    const lines = require('readline').createInterface({ input: process.stdin });
    process.on('SIGUSR2', () => lines.resume());
    setInterval(() => {}, 1000);
    lines.on('line', (line) => {
      const { id, method } = JSON.parse(line);
      if (method === 'ids') return console.log(JSON.stringify({ jsonrpc: '2.0', id, result: ids }));
      if (ids.push(id) === 200) lines.pause(), console.log('{}');
    });`;
  const rpc = await started('', { args: ['-e', program], shutdownTimeoutMs: 100 });
  const paused = once(rpc, 'handshake');
  const ids = Array.from({ length: 2000 }, (_, index) => index + 1);
  const isCancelled = (id) => id > 1500 && id % 3 > 0;
  const writes = Promise.allSettled(ids.map((id) => rpc.write({ id, method: 'hang', params: ['x'.repeat(4000)] })));
  await paused;
  for (const requestId of ids.filter(isCancelled)) {
    await rpc.write({ method: 'notifications/cancelled', params: { requestId } });
  }
  process.kill(rpc.pid, 'SIGUSR2');
  expect((await writes).map(({ reason }) => reason?.code)).toEqual(
    ids.map((id) => (isCancelled(id) ? 'ABORTED' : undefined)),
  );
  expect((await rpc.send({ id: 0, method: 'ids' })).result).toEqual(ids.filter((id) => !isCancelled(id)));
});
