import { describe, expect, it } from 'vitest';
import { loadOne, url } from './support.js';

const DESKTOP = 'claude_desktop_config.json';
const FIELDS = {
  'headers.A': (text) => ({ url, headers: { A: text } }),
  url: (text) => ({ url: `${url}?key=${text}` }),
  'env.A': (text) => ({ command: 'x', env: { A: text } }),
  'args[0]': (text) => ({ command: 'x', args: [`--key=${text}`] }),
  command: (text) => ({ command: `/${text}/x` }),
  cwd: (text) => ({ command: 'x', cwd: `${text}/x` }),
  'oauth.clientSecret': (text) => ({ url, oauth: { clientId: 'id', clientSecret: text } }),
};

describe('a placeholder that is not expanded', () => {
  it.each([
    'Bearer $TOKEN',
    'Bearer $UNSET',
    'Bearer $pat',
    'sk-$API_KEY',
    '$(echo $TOKEN)',
    '$(cat ~/.hunter2)',
    '{env:TOKEN}',
    '{file:./hunter2}',
    '$env:TOKEN',
    '${{ secrets.TOKEN }}',
    '{{API_KEY}}',
    '${user_config.api_key}',
    '${TOKEN-hunter2}',
    '${localEnv:TOKEN}',
    '%API_KEY%',
    '%AppData%/x',
  ])('such as %s is a problem in every field', async (text) => {
    for (const [field, entryWith] of Object.entries(FIELDS)) {
      const { server, problems } = await loadOne('mcp.json', entryWith(text));
      expect([server, problems]).toEqual([undefined, [expect.stringContaining(`"${field}" has`)]]);
      expect(problems[0]).not.toMatch(/hunter2|s3cret/);
    }
  });

  it.each(['{{apiKey}}', 'Bearer {{api_key}}', '%api_key%', 'key=$apiSecret'])(
    'such as the whole value %s is a problem',
    async (text) => {
      expect((await loadOne('.mcp.json', FIELDS['env.A'](text))).problems).toEqual([
        expect.stringContaining('"env.A" has'),
      ]);
    },
  );

  it.each(['.mcp.json', '.cursor/mcp.json', '.vscode/mcp.json', '.kiro/settings/mcp.json', 'gemini-tools/mcp.json'])(
    'is named with its remedy in %s',
    async (name) => {
      const { problems } = await loadOne(name, FIELDS['headers.A']('Bearer $TOKEN'));
      expect(problems).toEqual([expect.stringMatching(/"\$TOKEN".*Write \$\{TOKEN\}/)]);
    },
  );

  it.each([
    ['.gemini/settings.json', { command: 'x', args: ['--key=$UNSET'] }],
    ['.copilot/mcp-config.json', { url, headers: { A: 'Bearer $UNSET' } }],
    [DESKTOP, { command: 'cmd', args: ['/c', 'x', '${UNSET}'] }],
    ['mcp.json', { command: 'sh', args: ['-c', 'x ${UNSET}'] }],
    ['crush.json', { type: 'http', url, headers: { A: '$(echo $UNSET)' } }],
    ['crush.json', { type: 'http', url, headers: { A: '${UNSET:?set it}' } }],
  ])('is an unset variable in %s, for %j', async (name, entry) => {
    expect((await loadOne(name, entry)).problems).toEqual([expect.stringContaining('variable "UNSET"')]);
  });
});

describe('text that the host passes on', () => {
  it.each([
    'pa$sword',
    'Pa$$W0RD',
    '$2b$10$N9qo8uLOickgx',
    'a$(b)c',
    'Ww%TQAG%Do',
    'costs $5',
    'https://h.test/?$filter=a&q=caf%C3%A9S%20B',
    '{"$ref":"#/a"}',
    '{{.ID}}',
    '{{ .Name }}',
    'V$SESSION_LONGOPS',
    'p@$$W0RD_1',
    '%Y%m%d',
  ])('such as %s stays', async (text) => {
    for (const name of ['mcp.json', DESKTOP, '.copilot/mcp-config.json']) {
      const entry = { command: 'x', args: [text], env: { A: text } };
      expect(await loadOne(name, entry)).toMatchObject({ server: entry, problems: [] });
    }
  });

  it('may start with $ where the host is known to expand no such word', async () => {
    const entry = { command: 'x', env: { PASSWORD: '$unshine7' } };
    expect((await loadOne(DESKTOP, entry)).server).toEqual(entry);
    expect((await loadOne('mcp.json', entry)).problems).toEqual([expect.stringContaining('starts with "$"')]);
  });

  it.each([
    ['mcp.json', ['sh', '-c', 'exec "$1" $HOME/x $(pwd) $TOKEN']],
    ['mcp.json', ['/bin/bash', '-lc', 'for f in *; do echo ${f}; done']],
    ['mcp.json', ['docker', 'run', 'image', 'sh', '-c', 'echo $HOME']],
    ['mcp.json', ['ssh', 'host', 'x', '$HOME/y']],
    ['mcp.json', ['bash', '-o', 'pipefail', '-c', 'x $TOKEN']],
    ['mcp.json', ['cmd.exe', '/c', 'x', '%APPDATA%\\y']],
    ['mcp.json', ['pwsh', '-Command', 'x', '$env:TOKEN']],
    ['mcp.json', ['node', '-e', 'x(`${a.b}`)']],
    [DESKTOP, ['sh', '-c', '. ./vars; TOKEN=a; x ${PATH} ${FROM_VARS} ${TOKEN} ${PORT:-80}']],
  ])('is a script in %s, for %j', async (name, [command, ...args]) => {
    const { server } = await loadOne(name, { command, args }, { env: { TOKEN: 's3cret', HOME: '/h', PATH: '/p' } });
    expect(server.args).toEqual(args);
  });

  it.each([
    [['python', 'server.py', '-c'], []],
    [['python', '-m', 'server', '-c'], []],
    [['npx', '-y', 'server', '-c'], []],
    [['node', 'server.js', '-p'], []],
    [['bash', './start.sh', '-c'], []],
    [['docker', 'run', 'mcp/ssh', '--key'], []],
    [['npx', 'server', '--mode', 'ssh', '--key'], []],
    [
      ['ssh', '-p', '22', '-i'],
      ['host', 'server'],
    ],
  ])('is no script after %j', async ([command, ...before], after) => {
    const load = (word) =>
      loadOne('.cursor/mcp.json', { command, args: [...before, word, ...after] }, { env: { HOME: '/h' } });
    expect((await load('${HOME}/a')).server.args).toEqual([...before, '/h/a', ...after]);
    expect((await load('${UNSET}')).problems).toEqual([expect.stringContaining('variable "UNSET"')]);
  });

  it("is a variable of the server's own env, or a description", async () => {
    const entry = { command: 'x', args: ['Authorization:$AUTH'], env: { AUTH: 'a' }, description: 'Prices in $USD' };
    expect((await loadOne('mcp.json', entry)).server).toEqual(entry);
  });

  it('may come from a variable', async () => {
    const { server } = await loadOne('mcp.json', { command: 'x', args: ['${TOPIC}'] }, { env: { TOPIC: '$SYS/#' } });
    expect(server.args).toEqual(['$SYS/#']);
  });
});

describe("a host's own forms", () => {
  it.each([
    ['Bearer $TOKEN', 'Bearer s3cret'],
    ['Bearer $(echo $TOKEN)', 'Bearer s3cret'],
    ['$(echo "${TOKEN}")', 's3cret'],
    ['$(printenv TOKEN)', 's3cret'],
    ['${TOKEN:?set it}', 's3cret'],
    ['pa\\$TOKEN', 'pa$TOKEN'],
  ])('%s is %s in Crush, also in a file of another name', async (text, value) => {
    for (const name of ['crush.json', 'crush-copy.json']) {
      expect((await loadOne(name, { type: 'http', url, headers: { A: text } })).server.headers).toEqual({ A: value });
    }
  });

  it.each(['x$(gh auth token)', '`cat key`', '$(echo $TOKEN | rev)'])('%s is not run for Crush', async (text) => {
    const { server, problems } = await loadOne('crush.json', { type: 'http', url, headers: { A: text } });
    expect([server, problems]).toEqual([undefined, [expect.stringContaining('never run')]]);
  });

  it("in Copilot CLI include a variable's bare name in env", async () => {
    const entry = { command: 'x', env: { A: 'TOKEN', B: 'PLAIN' } };
    expect((await loadOne('.copilot/mcp-config.json', entry)).server.env).toEqual({ A: 's3cret', B: 'PLAIN' });
    expect((await loadOne('mcp.json', entry)).server.env).toEqual(entry.env);
  });
});
