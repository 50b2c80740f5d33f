import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { TenantPool } from 'mcp-patchbay';
import { createGateway, serveGateway } from 'mcp-patchbay/gateway';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { eraServer } from '../eras/support.js';
import { linesOf, projectRoot, recordingLogger, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { RESOURCE, scriptedIssuer } from './auth-support.js';
import { INITIALIZE, PATCHBAY, post, postStateless, serveArguments } from './support.js';
import { isWindows } from '../support/platform.js';

const bearer = (token) => ({ authorization: `Bearer ${token}` });
const statusOf = async (url, headers = {}) => (await post(url, INITIALIZE, headers)).status;
const invalid = (words) => ({ code: 'INVALID_CONFIG', message: expect.stringContaining(words) });

const LOGIN = ['--http', '0', '--issuer', 'https://login.example.com', '--resource', RESOURCE];

function serve(flags, { token, servers = {}, variables = {} }: { token?; servers?; variables? } = {}) {
  const env = { ...process.env, ...variables, PATCHBAY_TOKEN: token };
  const child = spawn(process.execPath, [PATCHBAY, ...serveArguments(servers, ...flags)], { env });
  onTestFinished(() => void child.kill());
  const printed = { stdout: '', stderr: '' };
  for (const name in printed) child[name].on('data', (chunk) => (printed[name] += chunk));
  const firstLine = () => vi.waitUntil(() => /.*(?=\n)/.exec(printed.stdout)?.[0], { timeout: 30_000 });
  return { child, printed, firstLine, exitCode: once(child, 'close').then(([code]) => code) };
}

describe('patchbay serve', () => {
  test('makes a token, without which no call reaches a server', async () => {
    const { config, count } = await eraServer('handshake');
    const { firstLine } = serve(['--http', '0', '--json'], { servers: { era: config } });
    const { url, token } = JSON.parse(await firstLine());
    const call = (headers) =>
      postStateless(url, 'tools/call', { name: 'echo', arguments: { text: 'in' } }, { headers });
    expect((await call({})).status).toBe(401);
    expect(textOf((await call(bearer(token))).result)).toBe('in');
    expect(count('tools/call')).toBe(1);
  });

  test('prints the token that it made on stderr, and only the URL on stdout', async () => {
    const { firstLine, printed } = serve(['--http', '0']);
    const url = await firstLine();
    const token = await vi.waitUntil(() => /Bearer (\w{32,})"/.exec(printed.stderr)?.[1]);
    expect([await statusOf(url), await statusOf(url, bearer(token))]).toEqual([401, 200]);
    expect(printed.stdout).toBe(`${url}\n`);
  });

  test.each([
    ['a flag', ['--token', 'open-sesame'], 'another'],
    ['the environment', ['--json'], 'open-sesame'],
  ])('never prints a token from %s', async (_source, flags, token) => {
    const { child, firstLine, printed, exitCode } = serve(['--http', '0', ...flags], { token });
    const [url] = /http:[^"]+/.exec(await firstLine());
    expect([await statusOf(url), await statusOf(url, bearer('open-sesame'))]).toEqual([401, 200]);
    child.kill();
    await exitCode;
    expect(printed.stdout + printed.stderr).not.toContain('open-sesame');
  });

  test('asks for none with --no-token, whatever the environment holds', async () => {
    const line = JSON.parse(await serve(['--http', '0', '--no-token', '--json'], { token: 'unused' }).firstLine());
    expect(Object.keys(line)).toEqual(['url']);
    expect(await statusOf(line.url)).toBe(200);
  });

  test('serves the public names of --allow-host, and still asks for the token', async () => {
    const flags = ['--http', '0', '--allow-host', 'a.example.com', '--allow-host', 'B.example.com:8443'];
    const url = await serve(flags, { token: 'open-sesame' }).firstLine();
    const hosts = ['a.example.com', 'b.example.com', 'localhost', 'c.example.com'];
    const statuses = hosts.map((host) => statusOf(url, { host, ...bearer('open-sesame') }));
    expect(await Promise.all(statuses)).toEqual([200, 200, 200, 403]);
    expect(await statusOf(url, { host: 'a.example.com' })).toBe(401);
  });

  test('with --issuer, takes access tokens and no other, and loads jose for the first one', async () => {
    const issuer = await scriptedIssuer();
    const preload = pathToFileURL(join(projectRoot, 'test/cli/list-imports.mjs')).href;
    const variables = { NODE_OPTIONS: `--import=${preload}`, IMPORTS_FILE: join(tempDir(), 'imports') };
    const hasJose = () => linesOf(variables.IMPORTS_FILE).some((file) => file.includes('/jose/'));
    const login = [
      '--issuer',
      issuer.url,
      '--resource',
      RESOURCE,
      '--scope',
      'a b',
      '--scope',
      'c',
      '--audience',
      'api',
    ];
    const { firstLine } = serve(['--http', '0', '--json', ...login], { token: 'open-sesame', variables });
    const { url, ...rest } = JSON.parse(await firstLine());
    expect([rest, await statusOf(url), hasJose()]).toEqual([{}, 401, false]);
    const tokens = await Promise.all(['a b c', 'a b'].map((scope) => issuer.sign({ aud: 'api', scope })));
    const statuses = [...tokens, 'open-sesame'].map((token) =>
      statusOf(url, { host: 'tools.example.com', ...bearer(token) }),
    );
    expect([await Promise.all(statuses), hasJose()]).toEqual([[200, 403, 401], true]);
  });

  test('on stdio, takes no notice of PATCHBAY_TOKEN', async () => {
    const { child, firstLine } = serve([], { token: '' });
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, ...INITIALIZE })}\n`);
    expect(JSON.parse(await firstLine())).toHaveProperty('result.serverInfo');
  });

  test.each([
    [['--http', '0', '--token', ''], '--token must be'],
    [['--http', '0', '--token', ' '], '--token must be'],
    [['--http', '0'], 'PATCHBAY_TOKEN must be', ''],
    [['--http', '0', '--host', '0.0.0.0', '--no-token'], 'without a token'],
    [['--http', '0', '--token', 'a', '--no-token'], 'not both'],
    [['--http', '0', '--no-token', '--token', 'a'], 'not both'],
    [['--token', 'a'], '--token needs --http'],
    [['--no-token'], '--no-token needs --http'],
    [['--host', 'localhost'], '--host needs --http'],
    [['--json'], '--json needs --http'],
    [['--allow-host', 'a.example.com'], '--allow-host needs --http'],
    [['--http', '0', '--allow-host', 'https://a.example.com'], '--allow-host must be a host name'],
    [['--http', '0', '--allow-host', 'a.example.com', '--no-token'], 'does not go with --no-token'],
    [LOGIN.slice(2), '--issuer needs --http'],
    [LOGIN.slice(0, 4), '--issuer needs --resource'],
    [['--http', '0', '--scope', 'tools'], '--scope needs --issuer'],
    [[...LOGIN, '--token', 'a'], 'Give --issuer or --token'],
    [[...LOGIN, '--no-token'], 'Give --issuer or --no-token'],
    [[...LOGIN, '--issuer', ''], '--issuer must be an https URL'],
    [[...LOGIN, '--scope', ''], '--scope must be'],
    [['--embeddings', 'http://127.0.0.1:1/v1', '--embedding-model', 'm'], 'need --search or --code'],
  ])('refuses %j: %s', async (flags, words, token?) => {
    const { exitCode, printed } = serve(flags, { token });
    expect(await exitCode).toBe(2);
    expect(printed.stdout + printed.stderr).toContain(words);
  });
});

test('serveGateway makes a new token each time, and prints only one that it made', async () => {
  const stderr = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => stderr.mockRestore());
  const { logger, warnings } = recordingLogger();
  const start = async (token?) => {
    const gateway = await serveGateway(testManager(), { logger, http: { port: 0, token } });
    onTestFinished(() => gateway.close());
    return gateway;
  };
  const [first, second, given] = [await start(), await start(), await start('open-sesame')];
  const statuses = [{}, bearer(second.token), bearer(first.token)].map((headers) => statusOf(first.url, headers));
  expect(await Promise.all(statuses)).toEqual([401, 401, 200]);
  expect(given.token).toBe('open-sesame');
  expect(stderr.mock.calls.flat()).toEqual([first, second].map(({ token }) => expect.stringContaining(token)));
  expect(warnings()).toEqual([]);
});

describe.skipIf(isWindows)('on a Unix socket, where no loopback address is reached', () => {
  const page = { host: 'page.example:8080', origin: 'http://page.example:8080' };
  const auth = { issuer: 'https://login.example.com', resource: RESOURCE, verify: () => ({ aud: RESOURCE }) };

  test.each([
    [{}, page, 403],
    [{ allowedHosts: 'any' }, page, 403],
    [{}, { ...page, origin: 'http://localhost' }, 403],
    [{}, { host: page.host }, 200],
    [{}, { host: 'localhost:8080', origin: 'http://localhost:6274' }, 200],
    [{ allowedHosts: ['page.example'] }, page, 200],
    [{ allowedOrigins: [page.origin] }, page, 200],
    [{ token: 'open-sesame' }, { ...page, ...bearer('open-sesame') }, 200],
    [{ auth }, { ...page, ...bearer('opaque') }, 200],
    [{ auth }, page, 401],
    [{ auth }, { ...page, ...bearer('opaque'), origin: 'https://other.example' }, 403],
    [{ auth, allowedHosts: ['internal'] }, { host: 'tools.example.com', ...bearer('opaque') }, 200],
    [{ auth, allowedHosts: ['internal'] }, { host: page.host, ...bearer('opaque') }, 403],
  ])('the options %j and the headers %j give %i', async (options, given, status) => {
    const gateway = createGateway(testManager(), options);
    const socketPath = join(tempDir(), 's');
    const server = createServer(gateway.handle).listen(socketPath);
    onTestFinished(() => gateway.close().then(() => server.close().closeAllConnections()));
    await once(server, 'listening');
    const headers = { 'content-type': 'application/json', accept: '*/*', ...given };
    const sent = request({ socketPath, method: 'POST', headers });
    const [response] = await once(sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, ...INITIALIZE })), 'response');
    expect(response.resume().statusCode).toBe(status);
  });
});

describe('options', () => {
  test.each([
    [{ tokn: 'a' }, 'Did you mean "token"?'],
    [{ allowedHost: ['a'] }, 'Did you mean "allowedHosts"?'],
    [{ token: '' }, 'needs a token'],
    [{ token: ' ' }, 'needs a token'],
    [{ allowedHosts: ['*.example.com'] }, 'no scheme, path or wildcard'],
    [{ token: null }, '"token"'],
    [{ allowedOrigins: 'https://app.example.com' }, '"allowedOrigins"'],
  ])('createGateway refuses %j', (options, words) => {
    expect(() => createGateway(testManager(), options)).toThrow(expect.objectContaining(invalid(words)));
  });

  test.each([
    [{ htp: { port: 0 } }, 'Did you mean "http"?'],
    [{ http: { port: 0, tokn: 'a' } }, '"http.tokn". Did you mean "token"?'],
    [{ token: 'a', http: { port: 0 } }, 'no option "token"'],
    [{ http: {} }, '"http.port"'],
  ])('serveGateway refuses %j', async (options, words) => {
    await expect(serveGateway(testManager(), options)).rejects.toMatchObject(invalid(words));
  });

  test('a pool’s source takes no other key, and a tenant goes only with a pool', async () => {
    const pool = new TenantPool({ servers: () => ({}) });
    onTestFinished(() => pool.close());
    const source = { pool, tenantOf: () => 'ann' };
    expect(() => createGateway({ ...source, token: 'a' })).toThrow('no option "token"');
    const serveStreams = (from, options) =>
      createGateway(from).serveStreams(new PassThrough(), new PassThrough(), options);
    await expect(serveStreams(source, { tennant: 'ann' })).rejects.toMatchObject(invalid('Did you mean "tenant"?'));
    await expect(serveStreams(source, {})).rejects.toMatchObject(invalid('needs a "tenant"'));
    await expect(serveStreams(testManager(), { tenant: 'ann' })).rejects.toMatchObject(invalid('takes no "tenant"'));
  });
});
