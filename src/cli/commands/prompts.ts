import type { RegisteredPrompt } from '../../index.js';
import { oneLine, quoted } from '../../support/text/text.js';
import { checkArgumentNames } from '../arguments/argument-names.js';
import { withFilesRead } from '../arguments/json-input.js';
import { byName, parsePairs } from '../arguments/pairs.js';
import { printText, textOfBlock } from '../terminal/content.js';
import type { CommonOptions } from '../terminal/invocation.js';
import { makeSaveFolder, saveBinary } from '../terminal/saved-files.js';
import { printTable } from '../terminal/table.js';
import { terminal } from '../terminal/terminal.js';
import { openServers } from './open-session.js';

export async function listPrompts(options: CommonOptions): Promise<void> {
  const session = await openServers(options, { listsOnly: true });
  const all = await session.listing(session.run('listPrompts'));
  const prompts = all.map((prompt) => session.redacted(prompt));
  if (options.json) return terminal.json(prompts);
  if (prompts.length === 0) terminal.note('No server offers a prompt.');
  await printTable<RegisteredPrompt>(prompts, [
    { title: 'prompt', cell: ({ name }) => name, style: 'cyan' },
    { title: 'server', cell: ({ server }) => server, style: 'dim' },
    {
      title: 'arguments',
      cell: (prompt) => prompt.arguments?.map(({ name, required }) => (required ? name : `[${name}]`)).join(' '),
    },
    { title: 'description', cell: ({ description, title }) => description ?? title },
  ]);
}

export async function getPrompt(options: CommonOptions, name: string, words: string[]): Promise<void> {
  const args = byName(await withFilesRead(parsePairs(words, 'Argument')), 'The argument');
  await makeSaveFolder(options.save);
  const session = await openServers(options);
  const prompt =
    words.length > 0 && !options.allowUnknown && (await session.starting(session.run('resolvePrompt', { name })));
  if (prompt) {
    const properties = Object.fromEntries((prompt.arguments ?? []).map((argument) => [argument.name, {}]));
    checkArgumentNames(`The prompt ${quoted(name)}`, args, { properties });
  }
  const result = await session.starting(session.run('getPrompt', { name, args }));
  const messages = [];
  for (const message of result.messages)
    messages.push({ ...message, content: await saveBinary(message.content, options.save, name) });
  if (options.json) return terminal.json({ ...result, messages });
  for (const { role, content } of messages) {
    // A single message is printed without a heading, so that it can be piped.
    if (result.messages.length > 1) terminal.print(terminal.paint('bold', `${oneLine(String(role))}:`));
    printText(textOfBlock(content));
  }
}
