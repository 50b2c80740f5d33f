import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { createMcpClient, MCPProcess } from 'mcp-patchbay';
import { eventually, fixture, isRunning, onWindows, server, shim } from './support.mjs';

/** Servers with a browser: alone and behind a batch file, that exit when their stdin ends and that stay. */
function serversIn(folder) {
  const command = shim(join(folder, 'tool.cmd'));
  const [exits, stays] = [{ BROWSER: '1' }, { BROWSER: '1', STAYS: '1' }];
  return { a: server(exits), b: server(stays), c: { command, env: exits }, d: { command, env: stays } };
}

async function started(config, defer) {
  const client = createMcpClient(config);
  defer(() => client.disconnect());
  const { pids } = JSON.parse((await client.callTool('info', {})).content[0].text);
  return { client, pids };
}

onWindows("close() ends the programs that a server has started, and no other server's", async ({ folder, defer }) => {
  const configs = [server({ BROWSER: '1' }), ...Object.values(serversIn(folder))];
  const [other, ...closed] = await Promise.all(configs.map((config) => started(config, defer)));
  const pids = closed.flatMap((one) => one.pids);
  assert.equal(pids.filter(isRunning).length, 8);
  await Promise.all(closed.map(({ client }) => client.disconnect()));
  assert.deepEqual(pids.filter(isRunning), []);
  assert.equal(other.pids.filter(isRunning).length, 2);
});

onWindows('the program of a server that has crashed is ended', async ({ defer }) => {
  const [own, browser] = (await started(server({ BROWSER: '1' }), defer)).pids;
  process.kill(own);
  await eventually(() => !isRunning(browser), 'The browser has ended.');
});

onWindows('a child has all of shutdownTimeoutMs to save its work', async ({ folder }) => {
  const SAVE_FILE = join(folder, 'work');
  const child = new MCPProcess({ ...server({ SAVE_MS: '16000', SAVE_FILE }), shutdownTimeoutMs: 20_000 });
  await child.start();
  await child.send({ method: 'tools/list' });
  await child.close();
  assert.equal(readFileSync(SAVE_FILE, 'utf8'), 'saved');
});

const ENDINGS = {
  'is killed': (host) => host.kill('SIGKILL'),
  'exits with no close()': (host) => host.stdin.write('\n'),
};
for (const [ending, end] of Object.entries(ENDINGS)) {
  onWindows(`no server and no program of one outlives a host that ${ending}`, async ({ folder, defer }) => {
    const bystander = await started(server({ BROWSER: '1' }), defer);
    const args = [fixture('host.mjs'), JSON.stringify(serversIn(folder))];
    const host = spawn(process.execPath, args, { stdio: ['pipe', 'pipe', 'inherit'] });
    defer(() => host.kill());
    const pids = JSON.parse((await createInterface({ input: host.stdout })[Symbol.asyncIterator]().next()).value);
    assert.equal(pids.filter(isRunning).length, 8);
    end(host);
    // An id may soon belong to another process, so one that was seen to be gone is not looked at again.
    let left = pids;
    await eventually(() => (left = left.filter(isRunning)).length === 0, 'All have ended.');
    assert.equal(bystander.pids.filter(isRunning).length, 2);
  });
}
