import { createInterface } from 'node:readline';
import { onAbort } from '../../support/async/waiting.js';
import { oneLine } from '../../support/text/text.js';
import { terminal } from './terminal.js';

export type Prompt = (question: string) => Promise<string>;

class Cancelled extends Error {}

/** Runs `ask` with prompts on the terminal. Resolves to `undefined` if the user presses Ctrl-D or `signal` aborts. */
export async function converse<Answer>(
  signal: AbortSignal,
  ask: (prompt: Prompt) => Promise<Answer>,
): Promise<Answer | undefined> {
  const reader = createInterface({ input: process.stdin, output: process.stderr, terminal: true });
  // The iterator buffers pasted lines for later prompts.
  const lines = reader[Symbol.asyncIterator]();
  let isClosed = false;
  reader.on('close', () => (isClosed = true));
  reader.on('SIGINT', () => {
    reader.close();
    terminal.say('');
    // Emitted synchronously, so that the command stops before the closed prompt is treated as an answer.
    process.emit('SIGINT', 'SIGINT');
  });
  const stopWatching = onAbort(signal, () => reader.close());
  const prompt: Prompt = async (question) => {
    if (isClosed) throw new Cancelled();
    reader.setPrompt(`${oneLine(question)} `);
    reader.prompt();
    const line = await lines.next();
    if (line.done) throw new Cancelled();
    return line.value;
  };
  terminal.setAsking(true);
  try {
    return await ask(prompt);
  } catch (error) {
    if (!(error instanceof Cancelled)) throw error;
    terminal.say('');
    return undefined;
  } finally {
    terminal.setAsking(false);
    stopWatching();
    reader.close();
  }
}

export async function confirm(prompt: Prompt, question: string): Promise<boolean> {
  return /^y(es)?$/i.test((await prompt(`${question} [y/N]`)).trim());
}
