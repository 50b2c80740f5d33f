import { mkdirSync, readdirSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileStore } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { fixture, linesOf, nodeServer, recordingLogger, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { hold, sharedStoreContract, startWorker, storeContract } from './contract.js';
import { isWindows, unixOnly } from '../support/platform.js';

const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
const makeOld = (path) => utimesSync(path, new Date(0), new Date(0));

storeContract(() => {
  const folder = join(tempDir(), 'state');
  return [new FileStore(folder), new FileStore(folder)];
});

sharedStoreContract(() => {
  const place = tempDir();
  return { store: new FileStore(place), place };
});

test('writes only inside its folder, and only for its owner', async () => {
  const parent = tempDir();
  const store = new FileStore(join(parent, 'state'));
  await store.set('../../escape', 'secret');
  const release = await hold(store, '../../escape');
  expect(readdirSync(parent)).toEqual(['state']);
  const modes = filesIn(parent).map((path) => (statSync(path).mode & 0o777).toString(8));
  // Windows has no modes.
  expect(modes.sort()).toEqual(isWindows ? Array(7).fill('666') : ['600', '600', '600', '700', '700', '700', '700']);
  await release();
  expect(readdirSync(join(parent, 'state/locks'))).toEqual([]);
});

test('reading creates nothing', async () => {
  const parent = tempDir();
  await new FileStore(join(parent, 'state')).get('key');
  expect(readdirSync(parent)).toEqual([]);
});

test('takes ~ as the home folder', async () => {
  const home = tempDir();
  for (const name of ['HOME', 'USERPROFILE']) vi.stubEnv(name, home);
  onTestFinished(() => void vi.unstubAllEnvs());
  await new FileStore('~/state').set('key', 'value');
  expect(await new FileStore(join(home, 'state')).get('key')).toBe('value');
});

test('names a folder that cannot be used', async () => {
  const path = join(tempDir(), 'a-file');
  writeFileSync(path, 'mine');
  const store = new FileStore(path);
  store.watch('key', () => {})();
  const writes = [() => store.set('key', ''), () => store.withLock('key', vi.fn())];
  // To a reader, Windows says only that the record is not there.
  for (const use of isWindows ? writes : [() => store.get('key'), ...writes]) {
    await expect(use()).rejects.toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringContaining(path) });
  }
  expect(() => new FileStore('')).toThrow(/must be a path/);
});

test('waits for a holder in another container until its claim is stale', async () => {
  const folder = tempDir();
  const holder = startWorker(folder, 'hold');
  await holder.firstLine;
  holder.child.kill('SIGKILL');
  await holder.exited;
  const [claim] = readdirSync(join(folder, 'locks'));
  const foreign = join(folder, 'locks', claim.split('.').with(1, 'elsewhere').join('.'));
  renameSync(join(folder, 'locks', claim), foreign);
  utimesSync(foreign, new Date(), new Date());

  let holders = 0;
  const enter = async () => {
    const together = ++holders;
    await new FileStore(folder).set('key', 'value');
    holders--;
    return together;
  };
  await expect(new FileStore(folder).withLock('held', enter, AbortSignal.timeout(200))).rejects.toThrow(/timeout/);
  makeOld(foreign);
  const waiters = Array.from({ length: 8 }, () => new FileStore(folder).withLock('held', enter));
  expect(await Promise.all(waiters)).toEqual(Array(8).fill(1));
});

test('a holder keeps its claim fresh', async () => {
  const folder = tempDir();
  const release = await hold(new FileStore(folder), 'key');
  const [claim] = filesIn(join(folder, 'locks'));
  makeOld(claim);
  await expect.poll(() => statSync(claim).mtimeMs).toBeGreaterThan(0);
  await release();
});

test('clears the drafts that killed writers left long ago, and no other file', async () => {
  const drafts = join(tempDir(), 'drafts');
  mkdirSync(drafts);
  const [old, recent, foreign] = [`${crypto.randomUUID()}.draft`, `${crypto.randomUUID()}.draft`, 'novel.draft'];
  for (const name of [old, recent, foreign]) writeFileSync(join(drafts, name), '');
  for (const name of [old, foreign]) makeOld(join(drafts, name));
  await new FileStore(join(drafts, '..')).set('key', 'value');
  expect(readdirSync(drafts).sort()).toEqual([recent, foreign].sort());
});

test('goes on writing and watching after its folder is removed', async () => {
  unixOnly('Windows may keep a folder that is being watched');
  const folder = join(tempDir(), 'state');
  const store = new FileStore(folder);
  const listener = vi.fn();
  onTestFinished(store.watch('watched', listener));
  rmSync(folder, { recursive: true });
  await store.set('key', 'value');
  await new FileStore(folder).set('watched', 'value');
  await expect.poll(() => listener.mock.calls.length).toBeGreaterThan(0);
});

test('a manager starts from its stateDir, and sets a damaged record aside', async () => {
  const [stateDir, spawns] = [tempDir(), join(tempDir(), 'spawns')];
  const { logger, warnings } = recordingLogger();
  const run = async () => {
    const manager = testManager({ stateDir, logger });
    await manager.connectServer(
      'fast',
      nodeServer(fixture('fast-server.mjs'), [], { lazy: true, env: { SPAWN_FILE: spawns } }),
    );
    expect(Object.keys(await manager.getAllTools())).toEqual(['echo', 'blob']);
    await manager.close();
    return linesOf(spawns).length;
  };
  expect([await run(), await run()]).toEqual([1, 1]);

  writeFileSync(filesIn(join(stateDir, 'records'))[0], '{"version":1,"val');
  expect([await run(), await run()]).toEqual([2, 2]);
  expect(warnings()).toEqual([expect.stringMatching(/is damaged/)]);
  expect(filesIn(join(stateDir, 'records')).flatMap(linesOf)).toContain('{"version":1,"val');
});

test('a renewal after a read still moves an expiry that is due, or that was changed since', async () => {
  const store = new FileStore(tempDir());
  await store.set('due', 'kept', { ttlMs: 60_000 });
  await store.set('changed', 'kept', { ttlMs: 600_000 });
  await store.get('due');
  await store.expireAfter('due', 600_000);
  await store.get('changed');
  await Promise.all([store.expireAfter('changed', 60_000), store.expireAfter('changed', 600_000)]);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 120_000);
  const values = [await store.get('due'), await store.get('changed')];
  clock.mockRestore();
  expect(values).toEqual(['kept', 'kept']);
});
