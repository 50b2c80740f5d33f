import type { ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import type { ElicitationHandler } from '../../contracts/handlers.js';
import { KeyedQueue } from '../../support/async/keyed-queue.js';
import { ignore } from '../../support/async/waiting.js';
import { quoted } from '../../support/text/text.js';
import { converse, type Prompt } from '../terminal/dialogue.js';
import { terminal } from '../terminal/terminal.js';
import { fillForm } from './form.js';

const queue = new KeyedQueue();
const openedUrls = new Set<string>();

/** Answers elicitation requests by prompting on the terminal, one request at a time. */
export const askOnTerminal: ElicitationHandler = (request, { server, signal }) =>
  queue.run('terminal', async () => {
    if (signal.aborted) return { action: 'cancel' };
    const result = await converse(signal, (prompt) => {
      if (request.mode === 'url' && openedUrls.has(request.url)) return waitForPage(prompt);
      terminal.say(`${quoted(server)} asks: ${request.message}`);
      return request.mode === 'url' ? offerUrl(request.url, prompt) : fillForm(request.requestedSchema, prompt);
    });
    if (!result && signal.aborted) terminal.note('The server no longer waits for an answer.');
    return result ?? { action: 'cancel' };
  });

async function offerUrl(address: string, prompt: Prompt): Promise<ElicitResult> {
  const url = URL.parse(address);
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:') {
    terminal.say('Its address is not that of a web page, so it was declined.');
    return { action: 'decline' };
  }
  terminal.say(url.href);
  if (url.hostname.includes('xn--'))
    terminal.say('The name of this site has letters that may only look like familiar ones.');
  const answer = await prompt(`Open this page on ${url.host}? [y]es, [m] I will open it myself, [N]o:`);
  if (!/^(y|yes|m)$/i.test(answer.trim())) return { action: 'decline' };
  if (/^y/i.test(answer.trim())) {
    const { default: open } = await import('open');
    const browser = await open(url.href).catch(ignore);
    if (browser) browser.on('error', ignore);
    else terminal.say('No browser could be started. Open the address yourself.');
  }
  openedUrls.add(address);
  return { action: 'accept' };
}

/** A stateless server repeats its URL elicitation until the user has finished on the page. */
async function waitForPage(prompt: Prompt): Promise<ElicitResult> {
  await prompt('Press Enter when you have finished on that page.');
  return { action: 'accept' };
}
