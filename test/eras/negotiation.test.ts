import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, test } from 'vitest';
import { linesOf, projectRoot, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { ERAS, eraServer, PAIRS, VERSIONS } from './support.js';

const GREETING = { stateless: 'server/discover', handshake: 'initialize' };
const PIN = { stateless: '2026-07-28', handshake: 'legacy' };
const OTHER = { stateless: 'handshake', handshake: 'stateless' };
const FIRST_GUESS = { stdio: 'handshake', http: 'stateless' };

const greetingsIn = (journal) => journal().filter((line) => Object.values(GREETING).includes(line));

describe.each(PAIRS)('a $era server over $transport', ({ era, transport }) => {
  test('is found in one start, and greeted rightly at once from then on', async () => {
    const { config, journal, count } = await eraServer(era, transport);
    const stateDir = tempDir();
    const manager = testManager({ stateDir });
    await manager.connectServer('era', config);
    const search = [...new Set([FIRST_GUESS[transport], era])].map((guess) => GREETING[guess]);
    expect(greetingsIn(journal)).toEqual(search);
    expect(count('start')).toBe(1);

    await manager.getClient('era').disconnect();
    await manager.executeTool('echo', { text: 'again' });
    await manager.close();
    const later = testManager({ stateDir });
    await later.initializeFromConfig({ era: { ...config, lazy: true } });
    expect(textOf(await later.executeTool('echo', { text: 'later' }))).toBe('later');
    expect(greetingsIn(journal)).toEqual([...search, GREETING[era], GREETING[era]]);
  });

  test('is greeted only in the pinned era, and a wrong pin fails with the cause', async () => {
    const { config, journal } = await eraServer(era, transport);
    const manager = testManager();
    await manager.connectServer('right', { ...config, protocol: PIN[era] });
    expect(manager.getClient('right').protocolVersion).toBe(VERSIONS[era]);

    const failure = await manager.connectServer('wrong', { ...config, protocol: PIN[OTHER[era]] }).catch((e) => e);
    expect(failure).toMatchObject({ code: 'CONNECT_FAILED', server: 'wrong' });
    expect(failure.message).toMatch(/protocol version/i);
    expect(greetingsIn(journal)).toEqual([GREETING[era], GREETING[OTHER[era]]]);
  });
});

test('a remembered verdict is dropped when the server has changed its era', async () => {
  const { config } = await eraServer('stateless');
  const launcher = join(tempDir(), 'launcher.mjs');
  const install = (era) =>
    writeFileSync(launcher, `process.argv[2] = '${era}'; await import('${pathToFileURL(config.args[0]).href}');`);
  const manager = testManager();
  install('stateless');
  await manager.connectServer('era', { ...config, args: [launcher] });
  const client = manager.getClient('era');
  for (const era of ['handshake', 'stateless']) {
    await client.disconnect();
    install(era);
    expect(textOf(await manager.executeTool('echo', { text: era }))).toBe(era);
    expect(client.protocolVersion).toBe(VERSIONS[era]);
  }
});

test.each(ERAS)('a call to a %s stdio server loads no SDK', async (era) => {
  const { config } = await eraServer(era);
  const folder = tempDir();
  const [hooks, main, loaded] = ['hooks.mjs', 'main.mjs', 'loaded'].map((name) => join(folder, name));
  writeFileSync(
    hooks,
    `import { appendFileSync } from 'node:fs';
     export function load(url, context, next) {
       appendFileSync(${JSON.stringify(loaded)}, url + '\\n');
       return next(url, context);
     }`,
  );
  writeFileSync(
    main,
    `(await import('node:module')).register('./hooks.mjs', import.meta.url);
     const { createClientManager } = await import('${pathToFileURL(join(projectRoot, 'dist/src/index.js')).href}');
     const manager = createClientManager({ confirmation: 'allow' });
     await manager.connectServer('era', ${JSON.stringify(config)});
     console.log((await manager.executeTool('echo', { text: 'done' })).content[0].text);
     await manager.close();`,
  );
  expect((await promisify(execFile)(process.execPath, [main])).stdout).toBe('done\n');
  expect(linesOf(loaded).some((url) => url.includes('/@modelcontextprotocol/'))).toBe(false);
});

test.each(ERAS)('the ids of lists and calls differ from one connection to the next in the %s era', async (era) => {
  const { config, journal } = await eraServer(era, 'stdio', ['--ids']);
  const manager = testManager();
  for (const server of ['first', 'second']) {
    await manager.connectServer(server, config);
    await manager.executeTool('echo', { text: 'hi' }, { server });
  }
  expect(new Set(journal().filter((line) => line.startsWith('id of tools/'))).size).toBe(4);
});
