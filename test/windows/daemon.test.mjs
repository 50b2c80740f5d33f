import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { eventually, isRunning, onWindows, server, userIn, withOtherDriveCase } from './support.mjs';

const SECRET = 'sk-0123456789abcdef';

async function upUser(context, args = []) {
  const user = userIn(context, { a: server({ BROWSER: '1', API_KEY: SECRET }) });
  const status = await user.json(['up', '--json', ...args]);
  context.defer(() => user.run(['down', '--all', ...args]));
  return { ...user, status };
}

onWindows('up keeps a server between commands, on a named pipe, and down ends it', async (context) => {
  const { cwd, json, status } = await upUser(context);
  assert.ok(status.socket.startsWith('\\\\.\\pipe\\patchbay-'));
  const { pids } = await json(['call', 'info']);
  const other = { cwd: withOtherDriveCase(cwd) };
  assert.deepEqual((await json(['call', 'info'], other)).pids, pids);
  assert.equal((await json(['up', '--json'], other)).started, false);
  assert.deepEqual(await json(['down', '--json'], other), { success: true, stopped: [status.pid] });
  assert.deepEqual(pids.filter(isRunning), []);
  assert.deepEqual(await json(['status', '--json']), []);
});

onWindows("whoever knows only the pipe's name gets nothing, and cannot stop it", async (context) => {
  const stateDir = join(context.folder, 'shared');
  const { env, json, status } = await upUser(context, ['--state-dir', stateDir]);
  for (const request of ['status', 'stop']) {
    const socket = connect(status.socket).on('error', () => {});
    const received = [];
    socket.on('data', (chunk) => received.push(chunk)).write(`${JSON.stringify({ request }).padEnd(63)}\n`);
    await new Promise((closed) => socket.on('close', closed));
    assert.deepEqual(received, []);
  }
  assert.equal((await json(['status', '--json', '--state-dir', stateDir]))[0].pid, status.pid);
  // The keys are in the user's own folder, since others may be able to read the state folder.
  assert.ok(!existsSync(join(stateDir, 'up')));
  assert.equal(readdirSync(join(env.LOCALAPPDATA, 'patchbay/up'), { recursive: true }).length, 2);
});

onWindows("a killed daemon's servers end, and whoever takes its pipe is sent no secret", async (context) => {
  const { run, json, status } = await upUser(context);
  let left = [status.pid, ...(await json(['call', 'info'])).pids];
  process.kill(status.pid, 'SIGKILL');
  await eventually(() => (left = left.filter(isRunning)).length === 0, 'All have ended.');

  let received = '';
  const impostor = createServer((socket) => {
    socket.on('error', () => {}).on('data', (chunk) => (received += chunk));
    socket.write(`${JSON.stringify(status)}\n`);
  });
  await once(impostor.listen(status.socket), 'listening');
  context.defer(() => impostor.close());
  const { code, stderr } = await run(['call', 'info']);
  assert.equal(code, 0);
  assert.match(stderr, /An earlier "patchbay up" was killed/);
  assert.match(received, /^([\da-f]{64})?$/);
  assert.equal((await json(['up', '--json'])).started, true);
});
