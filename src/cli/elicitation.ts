import { createInterface } from 'node:readline';
import type { ElicitRequestFormParams, ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import type { ElicitationHandler } from '../contracts/handlers.js';
import { oneLine, quoted } from '../support/text.js';
import { ignore, onAbort } from '../support/waiting.js';
import { type Dialogue, fillForm } from './form.js';
import type { Terminal } from './terminal.js';

/** The person has pressed Ctrl-D, or the server no longer waits. */
class Cancelled extends Error {}

/** Puts servers' questions to the person at the terminal, one at a time. */
export function askOnTerminal(terminal: Terminal): ElicitationHandler {
  const opened = new Set<string>();
  let last: Promise<unknown> = Promise.resolve();
  return (request, { server, signal }) => {
    const ask = (dialogue: Dialogue): Promise<ElicitResult> => {
      if (request.mode === 'url' && opened.has(request.url)) return waitForPage(dialogue);
      terminal.say(`${quoted(server)} asks: ${request.message}`);
      if (request.mode === 'url') return offerUrl(request.url, dialogue, opened);
      return fillForm((request as ElicitRequestFormParams).requestedSchema, dialogue);
    };
    const answer = last.then(() => terminal.withoutProgress(() => converse(terminal, signal, ask)));
    last = answer.catch(ignore);
    return answer;
  };
}

async function converse(
  terminal: Terminal,
  signal: AbortSignal,
  ask: (dialogue: Dialogue) => Promise<ElicitResult>,
): Promise<ElicitResult> {
  if (signal.aborted) return { action: 'cancel' };
  const reader = createInterface({ input: process.stdin, output: process.stderr, terminal: true });
  // Lines that are pasted together wait here for their questions.
  const lines = reader[Symbol.asyncIterator]();
  let isClosed = false;
  reader.on('close', () => (isClosed = true));
  reader.on('SIGINT', () => {
    reader.close();
    process.kill(process.pid, 'SIGINT');
  });
  const stopWatching = onAbort(signal, () => reader.close());
  const prompt = async (question: string): Promise<string> => {
    if (isClosed) throw new Cancelled();
    reader.setPrompt(`${oneLine(question)} `);
    reader.prompt();
    const line = await lines.next();
    if (line.done) throw new Cancelled();
    return line.value;
  };
  try {
    return await ask({ prompt, say: (text) => terminal.say(text) });
  } catch (error) {
    if (!(error instanceof Cancelled)) throw error;
    terminal.say('');
    if (signal.aborted) terminal.note('The server no longer waits for an answer.');
    return { action: 'cancel' };
  } finally {
    stopWatching();
    reader.close();
  }
}

async function offerUrl(address: string, { say, prompt }: Dialogue, opened: Set<string>): Promise<ElicitResult> {
  const url = URL.parse(address);
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
    say('Its address is not that of a web page, so it was declined.');
    return { action: 'decline' };
  }
  say(url.href);
  if (url.hostname.includes('xn--')) say('The name of this site has letters that may only look like familiar ones.');
  const answer = await prompt(`Open this page on ${url.host}? [y]es, [m] I will open it myself, [N]o:`);
  if (!/^(y|yes|m)$/i.test(answer.trim())) return { action: 'decline' };
  if (/^y/i.test(answer.trim())) {
    const { default: open } = await import('open');
    const browser = await open(url.href).catch(ignore);
    if (browser) browser.on('error', ignore);
    else say('No browser could be started. Open the address yourself.');
  }
  opened.add(address);
  return { action: 'accept' };
}

/** A server that keeps no state asks again until the person has finished. */
async function waitForPage({ prompt }: Dialogue): Promise<ElicitResult> {
  await prompt('Press Enter when you have finished on that page.');
  return { action: 'accept' };
}
