import type { RegisteredPrompt } from '../../index.js';
import { oneLine } from '../../support/text.js';
import { printText, textOfBlock } from '../content.js';
import type { CommonOptions, Invocation } from '../invocation.js';
import { parsePairs } from '../pairs.js';
import { Session } from '../session.js';
import { printTable } from '../table.js';

export async function listPrompts(invocation: Invocation, options: CommonOptions): Promise<void> {
  const { terminal } = invocation;
  const session = await new Session(invocation, options).register();
  const all = await session.listing(session.manager.getAllPrompts());
  const prompts = Object.values(all).map((prompt) => session.redacted(prompt));
  if (options.json) return terminal.json(prompts);
  if (prompts.length === 0) terminal.note('No server offers a prompt.');
  await printTable<RegisteredPrompt>(terminal, prompts, [
    { title: 'prompt', cell: ({ name }) => name, style: 'cyan' },
    { title: 'server', cell: ({ server }) => server, style: 'dim' },
    {
      title: 'arguments',
      cell: (prompt) => prompt.arguments?.map(({ name, required }) => (required ? name : `[${name}]`)).join(' '),
    },
    { title: 'description', cell: ({ description, title }) => description ?? title },
  ]);
}

export async function getPrompt(
  invocation: Invocation,
  options: CommonOptions,
  name: string,
  words: string[],
): Promise<void> {
  const { terminal, signal } = invocation;
  const args = Object.fromEntries(parsePairs(words, 'Argument'));
  const session = await new Session(invocation, options).register();
  const result = await session.starting(session.manager.getPrompt(name, args, { signal }));
  if (options.json) return terminal.json(result);
  for (const { role, content } of result.messages) {
    // A lone message is printed bare, ready to be piped on.
    if (result.messages.length > 1) terminal.print(terminal.paint('bold', `${oneLine(String(role))}:`));
    printText(terminal, textOfBlock(content));
  }
}
