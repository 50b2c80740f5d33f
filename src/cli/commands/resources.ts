import { isRecord } from '../../support/json/json.js';
import { REDACTED } from '../../support/secrets/secrets.js';
import type { ListedResource as Listed } from '../session/operations.js';
import { describeBinary, printText } from '../terminal/content.js';
import type { CommonOptions } from '../terminal/invocation.js';
import { makeSaveFolder, saveBinary } from '../terminal/saved-files.js';
import { printTable } from '../terminal/table.js';
import { terminal } from '../terminal/terminal.js';
import { openServers } from './open-session.js';

const addressOf = (item: Listed): string => ('uri' in item ? item.uri : item.uriTemplate);

export async function listResources(options: CommonOptions): Promise<void> {
  const session = await openServers(options);
  // `redacted` leaves `name` alone, since users type it. A resource is read by its URI, so its name is redacted too.
  const items = (await session.listing(session.run('listResources'))).map(({ name, ...item }): Listed => {
    const { label, ...rest } = session.redacted({ label: name, ...item });
    return { name: label, ...rest };
  });
  if (options.json) return terminal.json(items);
  if (items.length === 0) terminal.note('No server offers a resource.');
  await printTable<Listed>(items, [
    { title: 'uri', cell: addressOf, style: 'cyan' },
    { title: 'server', cell: ({ server }) => server, style: 'dim' },
    { title: 'type', cell: ({ mimeType }) => mimeType },
    { title: 'name', cell: ({ title, name }) => title ?? name },
  ]);
}

export async function readResource(options: CommonOptions, typed: string): Promise<void> {
  await makeSaveFolder(options.save);
  const session = await openServers(options);
  // A URI that holds a secret can be typed as it was listed.
  const candidates = typed.includes(REDACTED) ? await session.listing(session.run('listResources')) : [];
  const listed = candidates.find((item) => addressOf(session.redacted(item)) === typed);
  const [first, second] = session.statuses;
  const server = listed?.server ?? (second ? undefined : first?.name);
  const uri = listed ? addressOf(listed) : typed;
  const reading = session.run('readResource', { uri, server });
  const result = await session.starting(reading, () => 'Reading');

  const contents: unknown[] = [];
  for (const part of result.contents) contents.push(await saveBinary(part, options.save, 'resource'));
  if (options.json) return terminal.json({ ...result, contents });
  for (const part of contents) {
    const { text, blob, mimeType, savedTo } = isRecord(part) ? part : {};
    const isExact = !terminal.isInteractive && result.contents.length === 1;
    if (typeof text === 'string' && isExact) terminal.write(text);
    else if (typeof text === 'string') printText(text);
    else if (typeof savedTo === 'string') printText(savedTo);
    else if (typeof blob === 'string' && !terminal.isInteractive) terminal.write(Buffer.from(blob, 'base64'));
    else terminal.note(`${describeBinary(mimeType, blob)} To keep it, add --save <folder>.`);
  }
}
