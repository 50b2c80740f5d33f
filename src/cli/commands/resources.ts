import type { Resource, ResourceTemplate } from '@modelcontextprotocol/sdk/types.js';
import { isRecord } from '../../support/json.js';
import { REDACTED } from '../../support/secrets.js';
import { describeBinary, printText } from '../content.js';
import type { CommonOptions, Invocation } from '../invocation.js';
import { Session } from '../session.js';
import { printTable } from '../table.js';

type Listed = (Resource | ResourceTemplate) & { readonly server: string };

const addressOf = (item: Listed): string => ('uri' in item ? item.uri : item.uriTemplate);

async function allResources(session: Session): Promise<Listed[]> {
  await session.listing(session.manager.listAllResources());
  const lists = [...session.manager.getClients()].map(async ([server, client]) =>
    [...(await client.listResources()), ...(await client.listResourceTemplates())].map((item) => ({ ...item, server })),
  );
  return (await Promise.all(lists)).flat();
}

export async function listResources(invocation: Invocation, options: CommonOptions): Promise<void> {
  const { terminal } = invocation;
  const session = await new Session(invocation, options).register();
  // A resource is asked for by its URI, so its name needs no sparing.
  const items = (await allResources(session)).map(({ name, ...item }): Listed => {
    const { label, ...rest } = session.redacted({ label: name, ...item });
    return { name: label, ...rest };
  });
  if (options.json) return terminal.json(items);
  if (items.length === 0) terminal.note('No server offers a resource.');
  await printTable<Listed>(terminal, items, [
    { title: 'uri', cell: addressOf, style: 'cyan' },
    { title: 'server', cell: ({ server }) => server, style: 'dim' },
    { title: 'type', cell: ({ mimeType }) => mimeType },
    { title: 'name', cell: ({ title, name }) => title ?? name },
  ]);
}

export async function readResource(invocation: Invocation, options: CommonOptions, typed: string): Promise<void> {
  const { terminal, signal } = invocation;
  const session = await new Session(invocation, options).register();
  // A URI that holds a secret can be typed as it was listed.
  const candidates = typed.includes(REDACTED) ? await allResources(session) : [];
  const listed = candidates.find((item) => addressOf(session.redacted(item)) === typed);
  const [first, second] = session.statuses;
  const server = listed?.server ?? (second ? undefined : first?.name);
  const reading = session.manager.readResource(listed ? addressOf(listed) : typed, { server, signal });
  const result = await session.starting(reading, () => 'Reading');

  if (options.json) return terminal.json(result);
  for (const part of result.contents as unknown[]) {
    const { text, blob, mimeType } = isRecord(part) ? part : {};
    const isExact = !terminal.isInteractive && result.contents.length === 1;
    if (typeof text === 'string' && isExact) terminal.write(text);
    else if (typeof text === 'string') printText(terminal, text);
    else if (typeof blob === 'string' && !terminal.isInteractive) terminal.write(Buffer.from(blob, 'base64'));
    else terminal.note(`${describeBinary(mimeType, blob)} Send the output to a file to save it.`);
  }
}
