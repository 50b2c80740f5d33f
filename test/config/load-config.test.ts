import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { loadConfig, PatchbayError } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { fixture, tempDir } from '../support/index.js';

const SECRET = 'hunter2-very-secret';

function save(content, name = 'mcp.json', folder = tempDir()) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

async function loadEntry(entry, options = {}) {
  const { servers, problems } = await loadConfig(save({ mcpServers: { one: entry } }), { env: {}, ...options });
  return { server: servers.one, problems: problems.map(({ message }) => message) };
}

describe('each dialect', () => {
  const notes = { command: 'node', args: ['notes server.js', '--verbose'], env: { TOKEN: 's3cret' } };
  const docs = { url: 'http://127.0.0.1:8931/mcp', headers: { Authorization: 'Bearer s3cret' } };
  const old = { command: 'node', args: ['old.js'], disabled: true };
  const expected = {
    'claude-code.json': { notes: { ...notes, type: 'stdio' }, docs: { ...docs, type: 'http' } },
    'claude-desktop.json': { notes },
    'cline.json': { notes, docs: { ...docs, type: 'http', timeout: 90_000 }, old },
    'codex.toml': { notes: { ...notes, env: { NOTES_TOKEN: 's3cret' } }, docs: { ...docs, timeout: 90_000 }, old },
    'continue.yaml': { notes, docs: { ...docs, type: 'http', connectTimeout: 90_000 } },
    'copilot.json': {
      notes: { ...notes, type: 'stdio' },
      docs: { ...docs, type: 'http', includeTools: ['search'], timeout: 90_000 },
    },
    'mcporter.json': { docs: { ...docs, excludeTools: ['delete'] } },
    'opencode-sample.json': {
      notes: { ...notes, type: 'stdio' },
      docs: { ...docs, timeout: 90_000 },
      old: { ...old, type: 'stdio' },
    },
    'crush-sample.json': {
      notes: { ...notes, type: 'stdio', connectTimeout: 90_000 },
      docs: { ...docs, type: 'http', excludeTools: ['delete'] },
      old: { ...old, type: 'stdio' },
    },
    'goose.yaml': {
      notes: { ...notes, type: 'stdio', env: { MODE: 'read', NOTES_TOKEN: 's3cret' }, timeout: 300_000 },
      docs: { ...docs, type: 'http', includeTools: ['search'], timeout: 1_800_000 },
      old: { ...old, type: 'stdio' },
    },
    'cursor.json': { notes, docs },
    'gemini.json': { notes, docs: { ...docs, type: 'http', timeout: 90_000 } },
    'vscode.json': {
      notes: { ...notes, type: 'stdio', env: { TOKEN: 's3cret', PORT: '3000' } },
      docs: { ...docs, type: 'http' },
    },
    'windsurf.json': { notes, docs, old },
    'zed.json': { notes, docs: { ...docs, timeout: 90_000 }, old },
  };
  const options = { env: { NOTES_TOKEN: 's3cret' }, inputs: { 'notes-token': 's3cret' } };
  const savings = {
    'as it is': (text) => text,
    'with a BOM': (text) => `\ufeff${text}`,
    'with CRLF': (text) => text.replaceAll('\n', '\r\n'),
    'with a BOM and CRLF': (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`,
  };

  describe.each(readdirSync(fixture('configs')))('%s', (name) => {
    const sample = readFileSync(fixture(`configs/${name}`), 'utf8');

    it.each(Object.keys(savings))('loads %s, and is left untouched', async (saving) => {
      const path = save(savings[saving](sample), name);
      const { mtimeMs } = statSync(path);
      expect(await loadConfig(path, options)).toEqual({ servers: expected[name], problems: [] });
      expect(statSync(path).mtimeMs).toBe(mtimeMs);
      expect(readdirSync(dirname(path))).toEqual([name]);
    });

    it('loads or gives INVALID_CONFIG after any small damage', async () => {
      const folder = tempDir();
      const edit = fc.tuple(fc.nat(sample.length), fc.nat(20), fc.constantFrom('', 'null', '[', '{}', '"', '1', '${'));
      const survives = fc.asyncProperty(edit, async ([at, length, text]) => {
        const path = save(sample.slice(0, at) + text + sample.slice(at + length), name, folder);
        const outcome = await loadConfig(path, options).then(
          () => 'loaded',
          (error) => (error instanceof PatchbayError ? error.code : error),
        );
        expect(['loaded', 'INVALID_CONFIG']).toContain(outcome);
      });
      await fc.assert(survives, { seed: 1, numRuns: 40 });
    });
  });
});

describe('a file that cannot be used', () => {
  it.each([
    [
      'mcp.json',
      `{\n  "mcpServers": {\n    "a": { "env": { "K": "${SECRET}" } "b": 1 }\n}}`,
      /line 3, column 50: a comma/,
    ],
    ['mcp.json', `\ufeff{\r\n"mcpServers": {\r\n  "a": ${SECRET}\r\n}}`, /line 3, column 8: this is not JSON/],
    ['mcp.json', '{"mcpServers": {"a": {"command": "C:\\Program Files\\x"}}}', /line 1, column 34: .*backslash/],
    ['mcp.json', '{"mcpServers": {\n', /line 2, column 1: a closing }/],
    ['mcp.json', '', /line 1, column 1: the file is empty/],
    ['mcp.json', '{\n \u00a0"servers": {}}', /line 2, column 2: .*invisible character U\+00A0/],
    ['config.toml', 'a = 1\nb =\u00a01', /line 2, column 4: .*invisible character U\+00A0/],
    ['mcp.json', '```json\n{}\n```', /line 1, column 1: .*Markdown fence/],
    ['mcp.json', '\n"mcpServers": {"a": {"command": "x"}}', /line 2, column 1: the { } around the whole file/],
    ['mcp.json', '[]', /line 1, column 1: an object/],
    ['config.toml', `[mcp_servers.a]\ntoken = "${SECRET}"\ncommand = node\n`, /line 3, column 11: /],
    ['mcp.json', Buffer.from('\ufeff{}', 'utf16le'), /is not UTF-8/],
    ['mcp.json', Buffer.from('{}', 'utf16le'), /is not UTF-8/],
    ['mcp.json', Buffer.from('{"é":1}', 'latin1'), /is not UTF-8/],
    ['mcp.json', '['.repeat(200_000), /nested too deeply/],
  ])('%s, case %#, is named with its cause and none of its text', async (name, content, cause) => {
    const path = save(content, name);
    const error = await loadConfig(path).catch((caught) => caught);
    expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(cause) });
    expect(error.message).toContain(path);
    expect(`${error.stack}${error.cause}`).not.toContain(SECRET);
  });

  it('is named when it is missing or a folder', async () => {
    await expect(loadConfig(join(tempDir(), 'none.json'))).rejects.toThrow(/none\.json does not exist/);
    await expect(loadConfig(tempDir())).rejects.toThrow(/is a folder/);
  });

  it('is refused past 10 MB, or past the limit that is given', async () => {
    const padded = (bytes) => save('{"mcpServers":{}}'.padEnd(bytes));
    await expect(loadConfig(padded(10 * 2 ** 20 + 1))).rejects.toMatchObject({ code: 'TOO_LARGE' });
    await expect(loadConfig(padded(101), { maxBytes: 100 })).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(await loadConfig(padded(100), { maxBytes: 100 })).toEqual({ servers: {}, problems: [] });
  });
});

describe('variables', () => {
  const env = { NAME: 'value', EMPTY: '', TRICKY: '${NAME} $& $NAME' };

  it.each([
    ['a ${NAME} ${env:NAME}', 'a value value'],
    ['$NAME', 'value'],
    ['${NAME}/x costs $5', 'value/x costs $5'],
    ['${UNSET:-a:-b}|${EMPTY:-b}|${UNSET:-}|${EMPTY}', 'a:-b|b||'],
    ['${UNSET:-${NAME}}', 'value'],
    ['${TRICKY}', '${NAME} $& $NAME'],
    ['${input:key}', 'typed'],
    ['${userHome}', homedir()],
    ['${1} ${file%.*} ${open', '${1} ${file%.*} ${open'],
  ])('%s becomes %s', async (written, value) => {
    const { server } = await loadEntry({ command: 'x', args: [written] }, { env, inputs: { key: 'typed' } });
    expect(server.args).toEqual([value]);
  });

  it("takes an input's default", async () => {
    const path = save({ inputs: [{ id: 'port', default: '80' }], servers: { a: { url: 'http://h:${input:port}' } } });
    expect((await loadConfig(path)).servers.a.url).toBe('http://h:80');
    expect((await loadConfig(path, { inputs: { port: '81' } })).servers.a.url).toBe('http://h:81');
  });

  it("leaves a variable of the server's own env for the server to expand", async () => {
    const entry = { command: 'npx', args: ['--header', 'Authorization:${AUTH}'], env: { AUTH: SECRET } };
    expect(await loadEntry(entry)).toEqual({ server: entry, problems: [] });
  });

  it('ignores those in unknown keys and in disabled servers', async () => {
    expect(await loadEntry({ command: 'x', note: '${UNSET}' })).toEqual({ server: { command: 'x' }, problems: [] });
    expect(await loadEntry({ url: '${UNSET}', disabled: true })).toEqual({ server: { disabled: true }, problems: [] });
  });
});

describe('paths', () => {
  it.each(['mcp.json', '.vscode/mcp.json', '.cursor/mcp.json'])('in %s start at the workspace', async (name) => {
    const folder = tempDir();
    save('\ufeff# note\r\nA=1\r\nexport B="two words"\r\nC=file\r\n', '.env', folder);
    const entry = { script: 'bin/s.py', args: ['${workspaceFolder}'], cwd: '~/x', envFile: '.env', env: { C: 'own' } };
    const { servers } = await loadConfig(
      save({ servers: { a: entry, b: { command: 'x', cwd: 'sub' } } }, name, folder),
    );
    expect(servers).toEqual({
      a: {
        script: join(folder, 'bin/s.py'),
        args: [folder],
        cwd: join(homedir(), 'x'),
        env: { A: '1', B: 'two words', C: 'own' },
      },
      b: { command: 'x', cwd: join(folder, 'sub') },
    });
  });

  it('lead to an envFile, whose indentation and comments make no difference', async () => {
    const text = 'set -a\nA=1\n  \nB=2\n  # old="x\n\tC="one\n  # two"\nD=4 # note\n#E=5';
    const { server } = await loadEntry({ command: 'x', envFile: save(text, '.env') });
    expect(server.env).toEqual({ A: '1', B: '2', C: 'one\n  # two', D: '4' });
  });

  it("takes the workspace's servers from ~/.claude.json, over the user's", async () => {
    const [workspace, other] = [tempDir(), tempDir()];
    const path = save({
      mcpServers: { a: { command: 'user' }, b: { command: 'user' } },
      projects: {
        [workspace]: { mcpServers: { a: { command: 'own' } } },
        [other]: { mcpServers: { c: { command: 'x' } } },
      },
    });
    expect((await loadConfig(path, { workspace })).servers).toEqual({ a: { command: 'own' }, b: { command: 'user' } });
  });
});

describe('entries', () => {
  const url = 'https://example.test/mcp';

  it.each([
    [
      { type: 'STDIO', command: 'x', args: [1, true] },
      { type: 'stdio', command: 'x', args: ['1', 'true'] },
    ],
    [
      { type: 'Streamable-HTTP', url },
      { type: 'http', url },
    ],
    [
      { type: 'SSE', baseUrl: url },
      { type: 'sse', url },
    ],
    [
      { type: 'ws', url: 'wss://example.test' },
      { type: 'websocket', url: 'wss://example.test' },
    ],
    [
      { type: 'Mine', port: 1, key: '${UNSET:-k}' },
      { type: 'Mine', port: 1, key: 'k' },
    ],
    [{ command: 'npx -y "my server"' }, { command: 'npx', args: ['-y', 'my server'] }],
    [{ command: '/my tools/server' }, { command: '/my tools/server' }],
    [
      { command: 'x', args: null, env: { GONE: null } },
      { command: 'x', env: { GONE: undefined } },
    ],
    [{ command: ' node ' }, { command: 'node' }],
    [
      { url: ` ${url} `, headers: { Key: 'value\n' } },
      { url, headers: { Key: 'value' } },
    ],
    [{ script: url }, { script: url }],
    [
      { url, includeTools: ['a*'], excludeTools: ['b'] },
      { url, includeTools: ['a*'], excludeTools: ['b'] },
    ],
    [
      { url, enabled_tools: ['a'], disabled_tools: ['b'] },
      { url, includeTools: ['a'], excludeTools: ['b'] },
    ],
    [
      { url, disabledTools: ['b'], lazy: true, protocol: 'legacy' },
      { url, excludeTools: ['b'], lazy: true, protocol: 'legacy' },
    ],
    [
      { url, excludeTools: ['a'], disabledTools: ['b'] },
      { url, excludeTools: ['a', 'b'] },
    ],
    [
      { url, timeout: 1000, startup_timeout_sec: 2.5 },
      { url, timeout: 1000, connectTimeout: 2500 },
    ],
    [
      { url, timeout: 3600, autoApprove: [] },
      { url, timeout: 3_600_000 },
    ],
    [
      { url, http_headers: { A: 1 }, env_http_headers: { B: 'NAME' } },
      { url, headers: { A: '1', B: 'value' } },
    ],
    [
      { url, auth: { CLIENT_ID: 'id', scopes: ['a', 'b'] } },
      { url, oauth: { clientId: 'id', scope: 'a b' } },
    ],
    [
      { url, oauth: { callbackPort: 8080 } },
      { url, oauth: { redirectUri: 'http://localhost:8080/callback' } },
    ],
    [
      { url, oauth: { enabled: false } },
      { url, oauth: false },
    ],
  ])('%j', async (entry, server) => {
    expect(await loadEntry(entry, { env: { NAME: 'value' } })).toStrictEqual({ server, problems: [] });
  });

  it('keeps a number as it was written', async () => {
    const path = save(
      '{"mcpServers":{"a":{"command":"x","args":[3.10],"env":{"ID":1234567890123456789},"timeout":9e4}}}',
    );
    const a = { command: 'x', args: ['3.10'], env: { ID: '1234567890123456789' }, timeout: 90_000 };
    expect((await loadConfig(path)).servers).toEqual({ a });
  });

  it('reads a small timeout as seconds, and says so', async () => {
    const problems = [expect.stringMatching(/"one".*"timeout".*30 is read as seconds/)];
    expect(await loadEntry({ url, timeout: 30 })).toEqual({ server: { url, timeout: 30_000 }, problems });
  });

  it.each([
    [{ command: 'x', env: { KEY: `${SECRET}\${UNSET}` } }, /"env.KEY" needs the variable "UNSET"/],
    [{ command: 'x', args: ['a', '$API_KEY'] }, /"args\[1\]" needs the variable "API_KEY"/],
    [{ command: 'x', env: { KEY: '$hunter2' } }, /"env.KEY" starts with "\$"/],
    [{ command: '${constructor}' }, /"command" needs the variable/],
    [{ url, headers: { Key: '${input:key}' } }, /"headers.Key" needs the input "key"/],
    [{ command: '${command:pick}' }, /"command" uses .* its own editor/],
    [{ url, bearer_token_env_var: SECRET }, /"bearer_token_env_var" must be the name of a variable/],
    [{ command: 'x', envFile: 'none.env' }, /"envFile" .*none\.env does not exist/],
    [{ url: `example.test?key=${SECRET}` }, /"url" must be a URL/],
    [{ url, headers: { Key: `Bearer\u00a0${SECRET}` } }, /"headers.Key" holds .* no-break space/],
    [{ command: 'x', args: SECRET }, /"args" must be a list/],
    [{ command: 'x', env: [SECRET] }, /"env" must be names and values/],
    [{ command: 'x', env: { KEY: { SECRET } } }, /"env.KEY" must be text/],
    [{ command: 'x', timeout: -1 }, /"timeout" must be a positive number/],
    [{ command: 'x', disabled: 'maybe' }, /"disabled" must be true or false/],
    [{ command: 'x', protocol: 'new' }, /"protocol" must be one of/],
    [{ command: `run "${SECRET}` }, /"command" has a quote/],
    [{ type: 'stdio', url }, /"command" must name a program/],
    [{ type: 'http', command: 'x' }, /"url" is needed/],
    [{}, /needs a "command", a "url" or a "script"/],
    [SECRET, /must be an object/],
  ])('%j is a problem, and the other servers load', async (bad, message) => {
    const loaded = await loadConfig(save({ mcpServers: { bad, good: { url } } }), { env: {} });
    expect(loaded).toEqual({
      servers: { good: { url } },
      problems: [{ server: 'bad', message: expect.stringMatching(message) }],
    });
    expect(loaded.problems[0].message).toMatch(/^Server "bad": /);
    expect(loaded.problems[0].message).not.toContain('hunter2');
  });
});

describe('the list of servers', () => {
  it.each([[{ mcp: { servers: { a: { command: 'x' } } } }], [{ a: { command: 'x' } }]])(
    'is found in %j',
    async (root) => {
      expect(await loadConfig(save(root))).toEqual({ servers: { a: { command: 'x' } }, problems: [] });
    },
  );

  it.each([[{ mcpservers: {} }], [{ mcpServers: [] }]])('is missed in %j', async (root) => {
    expect((await loadConfig(save(root))).problems).toEqual([{ message: expect.stringContaining('lists no servers') }]);
  });

  it('is asked for in the form of TOML in a TOML file', async () => {
    expect((await loadConfig(save('model = "x"', 'config.toml'))).problems[0].message).toContain(
      '[mcp_servers.<name>]',
    );
  });

  it('takes a key "//" for a comment, wherever it stands', async () => {
    const path = save('{"servers": {"//": "one", "//": "two", "a": {"command": "x", "env": {"//": "costs ${5}"}}}}');
    expect(await loadConfig(path)).toEqual({ servers: { a: { command: 'x', env: {} } }, problems: [] });
  });

  it('reports a name that is given twice', async () => {
    expect(await loadConfig(save('{"servers": {"a": {"command": "x"},\n"a": {"command": "y"}}}'))).toEqual({
      servers: { a: { command: 'y' } },
      problems: [{ message: expect.stringContaining('line 2, column 1: "a" is given twice') }],
    });
  });

  it('takes __proto__ as a name like any other', async () => {
    const { servers } = await loadConfig(save('{"servers": {"__proto__": {"command": "x"}}}'));
    expect(Object.entries(servers)).toEqual([['__proto__', { command: 'x' }]]);
  });
});
