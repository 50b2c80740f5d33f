import type { ElicitRequestFormParams, ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import type { ElicitationHandler } from '../../contracts/handlers.js';
import { ignore } from '../../support/async/waiting.js';
import { quoted } from '../../support/text/text.js';
import { converse, type Dialogue } from '../terminal/dialogue.js';
import { terminal } from '../terminal/terminal.js';
import { fillForm } from './form.js';

/** Answers elicitation requests by prompting on the terminal, one request at a time. */
export function askOnTerminal(): ElicitationHandler {
  const opened = new Set<string>();
  let last: Promise<unknown> = Promise.resolve();
  return (request, { server, signal }) => {
    const ask = (dialogue: Dialogue): Promise<ElicitResult> => {
      if (request.mode === 'url' && opened.has(request.url)) return waitForPage(dialogue);
      terminal.say(`${quoted(server)} asks: ${request.message}`);
      if (request.mode === 'url') return offerUrl(request.url, dialogue, opened);
      return fillForm((request as ElicitRequestFormParams).requestedSchema, dialogue);
    };
    const answer = last.then(async (): Promise<ElicitResult> => {
      if (signal.aborted) return { action: 'cancel' };
      const result = await converse(signal, ask);
      if (!result && signal.aborted) terminal.note('The server no longer waits for an answer.');
      return result ?? { action: 'cancel' };
    });
    last = answer.catch(ignore);
    return answer;
  };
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

/** A stateless server repeats its URL elicitation until the user has finished on the page. */
async function waitForPage({ prompt }: Dialogue): Promise<ElicitResult> {
  await prompt('Press Enter when you have finished on that page.');
  return { action: 'accept' };
}
