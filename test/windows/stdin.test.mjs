import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { COMMAND, fixture, onWindows, server, userIn } from './support.mjs';

const givenIn = ({ stdout, stderr }) => (stdout ? JSON.parse(stdout).given : stderr);

onWindows('JSON on stdin is sent with the pairs, from cmd and from a program', async (context) => {
  const { cwd, env, start, run } = userIn(context, { a: server() });
  const line = `"echo {"b":2} | "${process.execPath}" "${COMMAND}" call info a=1"`;
  const fromCmd = start(process.env.ComSpec, ['/d', '/s', '/c', line], { windowsVerbatimArguments: true });
  assert.deepEqual(givenIn(await fromCmd.ended), { a: 1, b: 2 });
  assert.deepEqual(givenIn(await run(['call', 'info', 'a=1'], { input: '{"b":2}' })), { a: 1, b: 2 });
  // `spawnSync` makes a one-way pipe, as a shell does. PowerShell may put a byte order mark first.
  const piped = (input, more) =>
    spawnSync(process.execPath, [COMMAND, 'call', 'info', 'a=1'], {
      cwd,
      env: { ...env, ...more },
      input,
      encoding: 'utf8',
    });
  assert.deepEqual(givenIn(piped('\ufeff{"b":2}\r\n')), { a: 1, b: 2 });
  assert.match(piped('{b:2}').stderr, /stdin is not JSON/);
  assert.match(piped('{"b":2}', { MSYSTEM: 'MINGW64' }).stderr, /Stdin was not read as arguments/);
});

onWindows('an empty pipe gives no warning', async (context) => {
  const { cwd, env } = userIn(context, { a: server({ NO_PARAMETERS: '1' }) });
  const { status, stderr } = spawnSync(process.execPath, [COMMAND, 'call', 'info'], { cwd, env, encoding: 'utf8' });
  assert.equal(status, 0);
  assert.doesNotMatch(stderr, /stdin/i);
});

onWindows('a stdin that is left open and silent does not hang the command', async (context) => {
  const { start } = userIn(context, { a: server() });
  const [bare, withPair] = await Promise.all(
    [[], ['a=1']].map((pairs) => start(process.execPath, [COMMAND, 'call', 'info', ...pairs]).ended),
  );
  assert.match(bare.stderr, /Stdin is open but silent/);
  assert.deepEqual(givenIn(withPair), { a: 1 });
  assert.doesNotMatch(withPair.stderr, /stdin/i);
});

onWindows("Ctrl-C at the confirmation prompt runs the host's handler", async (context) => {
  const { code, stdout, stderr } = await userIn(context).start(process.execPath, [fixture('prompting-host.mjs')]).ended;
  assert.deepEqual([code, stdout], [7, 'handled SIGINT\n'], stderr);
});
