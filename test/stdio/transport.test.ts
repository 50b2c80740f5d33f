import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { isRunning, tempDir } from '../support/index.js';
import { collect } from '../support/manager.js';
import { connected, SERVER } from './support.js';
import { isWindows, unixOnly } from '../support/platform.js';

test.each([
  'echoes each line',
  'quotes each line',
  'quotes with no line break',
  'cuts quotes short',
  'prints them pretty',
  'merges them into a record',
  'adds an outcome to them',
  'prints arguments',
  'quotes its own first',
  'quotes its own after',
  'abridges its own',
  'nests a wrong answer',
  'draws a progress bar',
  'writes every member',
  'repeats the method in its answers',
])('nothing is lost, forged or doubled by a server that %s', async (logger) => {
  const { manager, call } = await connected({ args: [SERVER, logger] });
  const logs = collect(manager.logs$);
  const forgedLog = { jsonrpc: '2.0', method: 'notifications/message', params: { level: 'error', data: 'forged' } };
  expect(await call('echo', { text: 'plain' })).toBe('plain');
  const forgedAnswer = { jsonrpc: '2.0', id: Number(await call('id')) + 1, result: { content: [] } };
  const text = `${JSON.stringify(forgedLog)}\n${JSON.stringify(forgedAnswer)}`;
  expect(await call('echo', { text })).toBe(text);
  await call('pid');
  expect(logs.map(({ data }) => data)).toEqual(['echoing', 'echoing']);
});

describe('past the message limit', () => {
  const limits = { maxMessageBytes: 100_000 };

  test('only that call fails, and the same process goes on', async () => {
    const { call } = await connected({}, { limits });
    const [before, big, after] = await Promise.allSettled([call('pid'), call('big', { bytes: 5e6 }), call('pid')]);
    expect(big).toMatchObject({ reason: { code: 'TOO_LARGE', message: expect.stringMatching(/maxMessageBytes/) } });
    const value = await call('pid');
    expect([before, after]).toMatchObject([{ value }, { value }]);
    expect(await call('big', { bytes: 90_000 })).toHaveLength(90_000);
  });

  test.each([
    { opening: 'id last' },
    { opening: 'lines' },
    { opening: 'not JSON' },
    { opening: 'id first', blocks: 4 },
  ])('a message with no end is refused, and the next call works: %j', async (shape) => {
    const { call } = await connected({}, { limits });
    const pid = await call('pid');
    await expect(call('endless', shape)).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(await call('echo', { text: 'fine' })).toBe('fine');
    await expect.poll(() => isRunning(pid)).toBe(false);
  });
});

describe('when the process ends', () => {
  // The fragments that are looked for have letters, so that no random request id or process id in a log can match.
  const API_KEY = 'sk-0123456q8zabcdefghij';

  test.each([
    ['whole', [`key ${API_KEY} is wrong`]],
    ['split across writes', ['key sk-0123', '456q8zab', 'cdefghij is wrong']],
    ['cut by the start of the tail', [`${API_KEY}${'.'.repeat(8192 - 20)} is wrong`]],
    ['cut by the exit', ['what is wrong: sk-0123456q8zabcde']],
  ])('a secret on stderr stays hidden: %s', async (_, pieces) => {
    const { call, logged } = await connected({ env: { API_KEY } });
    const error = await call('die', { pieces }).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'OUTCOME_UNKNOWN', message: expect.stringMatching(/code 7.*is wrong/s) });
    expect(inspect(error) + logged()).not.toMatch(/sk-0|6q8z|cdefg/);
  });

  test('only the last 8 KB of stderr are told, with no escape codes', async () => {
    const { call } = await connected();
    const { message } = await call('die', { pieces: ['early', '.'.repeat(9000), '\x1b[2Jlate'] }).catch((e) => e);
    expect(message).toMatch(/\.{8100}\\u\{1b\}\[2Jlate$/);
    expect(message).not.toContain('early');
  });

  test('a call that could not be written goes to a new process', async () => {
    const { call } = await connected();
    const pid = await call('pid');
    process.kill(Number(pid), 'SIGKILL');
    // Without yielding, so that the host has not yet heard of the exit.
    while (isRunning(pid));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
    expect(await call('pid')).not.toBe(pid);
  });

  test('a process that has closed its stdin is replaced', async () => {
    unixOnly('Node cannot close its stdin on Windows');
    const { call } = await connected();
    const pid = await call('deafen');
    expect(await call('pid')).not.toBe(pid);
    await expect.poll(() => isRunning(pid)).toBe(false);
  });
});

describe('spawning', () => {
  test('env is merged onto a safe base, and cwd is used', async () => {
    vi.stubEnv('HOST_SECRET', 'private');
    onTestFinished(() => void vi.unstubAllEnvs());
    const cwd = tempDir();
    const { call } = await connected({ cwd, env: { GIVEN: '$HOME; "x"', HOME: undefined } });
    const env = JSON.parse(await call('env'));
    expect(env).toMatchObject({ cwd, GIVEN: '$HOME; "x"', PATH: process.env.PATH });
    expect([env.HOST_SECRET, env.HOME]).toEqual([undefined, undefined]);
  });

  test('the proxy and certificate variables are inherited, unless the config has its own', async () => {
    const inherited = {
      HTTPS_PROXY: 'http://proxy.test:3128',
      [isWindows ? 'NO_PROXY' : 'no_proxy']: '.test',
      SSL_CERT_FILE: resolve('/etc/ca.pem'),
    };
    const others = { REQUESTS_CA_BUNDLE: 'ca.pem', http_proxy: 'http://host.test', ALL_PROXY: 'http://host.test' };
    for (const [name, value] of Object.entries({ ...inherited, ...others })) vi.stubEnv(name, value);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { call } = await connected({ cwd: tempDir(), env: { HTTP_PROXY: 'http://own.test', all_proxy: undefined } });
    const env = JSON.parse(await call('env'));
    expect(env).toMatchObject({
      ...inherited,
      REQUESTS_CA_BUNDLE: join(process.cwd(), 'ca.pem'),
      HTTP_PROXY: 'http://own.test',
    });
    expect([env.http_proxy, env.ALL_PROXY]).toEqual([undefined, undefined]);
  });

  test.each([
    ['http://ann:p%40ss-word@proxy.test:3128', ['no proxy with p@ss', '-word']],
    ['ann:pass-word@proxy.test:3128', ['no proxy with pass-word']],
    ['http://ann:pass#word@proxy.test', ['no proxy with ann:pass#word']],
  ])('the password of the inherited proxy %s is a secret', async (proxy, pieces) => {
    vi.stubEnv('HTTPS_PROXY', proxy);
    onTestFinished(() => void vi.unstubAllEnvs());
    const { call, logged } = await connected();
    const error = await call('die', { pieces }).catch((thrown) => thrown);
    expect(error.message).toMatch('no proxy with [redacted]');
    expect(inspect(error) + logged()).not.toMatch(/ss.word/);
  });

  const file = (text, mode) => {
    const path = join(tempDir(), 'server');
    writeFileSync(path, text, { mode });
    return path;
  };

  test.each([
    [/command "no-such-program" was not found/, () => ({ command: 'no-such-program' })],
    [/No shell is used/, () => ({ command: 'node server.js' })],
    [/directory "\/no\/such\/folder" does not exist/, () => ({ cwd: '/no/such/folder' })],
    [/is not a folder/, () => ({ cwd: SERVER })],
    [/not an executable file/, () => ({ command: file('text\n', 0o644) })],
    [/interpreter was not found/, () => ({ command: file(isWindows ? '#!absent' : '#!/bin/sh\r\n', 0o755) })],
    [/NUL character/, () => ({ env: { A: 'a\0b' } })],
  ])('a failure names its cause: %s', async (cause, config) => {
    const failure = { code: 'CONNECT_FAILED', server: 'awkward', message: expect.stringMatching(cause) };
    await expect(connected(config())).rejects.toMatchObject(failure);
  });
});
