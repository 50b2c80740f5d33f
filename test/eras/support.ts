import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { linesOf, nodeServer, startHttpServer, tempDir, textOf } from '../support/index.js';

const SCRIPT = fileURLToPath(new URL('era-server.mjs', import.meta.url));

export const VERSIONS = { stateless: '2026-07-28', handshake: '2025-11-25' };
export const ERAS = Object.keys(VERSIONS);
export const PAIRS = ERAS.flatMap((era) => ['stdio', 'http'].map((transport) => ({ era, transport })));

/** The config of a server that speaks one era, and what that server has received. */
export async function eraServer(era, transport = 'stdio', flags = []) {
  const file = join(tempDir(), 'journal');
  const args = [era, '--journal', file, ...flags];
  const config =
    transport === 'http' ? { url: (await startHttpServer(SCRIPT, [...args, '--http'])).url } : nodeServer(SCRIPT, args);
  const journal = () => linesOf(file);
  const count = (start) => journal().filter((line) => line.startsWith(start)).length;
  return { config, journal, count };
}

export const jsonOf = (result) => JSON.parse(textOf(result));
export const accept = (answer) => ({ action: 'accept', content: { answer } });
