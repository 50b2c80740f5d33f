import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { askClient, ERAS } from '../support/eras.js';
import { textOf } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { form, Puppet, text } from '../support/puppet.js';

const TENANTS = ['ann', 'bob', 'cy'];
const ms = fc.integer({ min: 0, max: 12 });
const plan = fc.record({
  tenant: fc.constantFrom(...TENANTS),
  startMs: fc.integer({ min: 0, max: 60 }),
  ending: fc.constantFrom('none', 'none', 'none', 'abort', 'timeout', 'evict'),
  endMs: ms,
  hasOwnHandler: fc.boolean(),
  steps: fc.array(fc.tuple(ms, fc.constantFrom('progress', 'log', 'ask', 'progress', 'log', 'ask', 'wait', 'crash')), {
    maxLength: 3,
  }),
});

/** Does a call's steps whether or not it is cancelled, as many servers do. All that it says bears the call's mark. */
async function serve(puppet, params, crossed) {
  const { mark, steps } = params.arguments;
  const { connections } = puppet;
  const noteAnswer = (answer) => {
    if (answer.content && answer.content.by !== mark.split('/')[0])
      crossed.push(`${mark} was answered by ${answer.content.by}`);
    return text(mark);
  };
  if (params.inputResponses) return noteAnswer(params.inputResponses.only);
  for (const [delay, step] of steps) {
    await sleep(delay);
    // A crash ends the work of its process.
    if (connections !== puppet.connections) break;
    if (step === 'crash') puppet.drop();
    if (step === 'log') puppet.notify('notifications/message', { level: 'info', data: mark });
    if (step === 'progress') {
      puppet.notify('notifications/progress', {
        progressToken: params._meta.progressToken,
        progress: 1,
        message: mark,
      });
    }
    if (step === 'ask') return askClient(puppet, params, 'elicitation/create', form(mark), noteAnswer);
  }
  return text(mark);
}

it.each(ERAS)('lets nothing of one tenant reach another on a shared %s server', async (era) => {
  const reached = { question: 0, progress: 0, log: 0, result: 0 };
  const property = fc.asyncProperty(
    fc.array(plan, { minLength: 2, maxLength: 8 }),
    fc.boolean(),
    async (plans, isSerial) => {
      const crossed = [];
      const user = new AsyncLocalStorage();
      const note = (kind, mark, ...hearers) => {
        reached[kind]++;
        for (const hearer of [...hearers, user.getStore()]) {
          if (hearer !== undefined && !mark.startsWith(`${hearer}/`))
            crossed.push(`${hearer} got the ${kind} of ${mark}`);
        }
      };
      const answerAs = (by, { message }, { tenant, context }) => {
        note('question', message, by, tenant, context?.tenant);
        return by ? { action: 'accept', content: { by } } : { action: 'decline' };
      };
      const puppet = await Puppet.start({ era });
      puppet.answers['tools/call'] = (params) => serve(puppet, params, crossed);
      const pool = testPool({
        sharedServers: { shared: puppet.config({ maxConcurrent: isSerial ? 1 : undefined }) },
        onElicitation: (question, context) => answerAs(context.tenant, question, context),
      });
      await user.run('ann', () => pool.get('ann'));

      const act = async ({ tenant, startMs, ending, endMs, hasOwnHandler, steps }, index) => {
        await sleep(startMs);
        const manager = await pool.get(tenant);
        manager.logs$.subscribe(({ data }) => note('log', data, tenant));
        if (ending === 'evict') void sleep(endMs).then(() => pool.evict(tenant));
        const options = {
          context: { tenant },
          signal: ending === 'abort' ? AbortSignal.timeout(endMs) : undefined,
          timeout: ending === 'timeout' ? endMs + 1 : undefined,
          onProgress: ({ message }) => note('progress', message, tenant),
          onLog: ({ data }) => note('log', data, tenant),
          onElicitation: hasOwnHandler ? (question, context) => answerAs(tenant, question, context) : undefined,
        };
        note(
          'result',
          textOf(await manager.executeTool('echo', { mark: `${tenant}/${index}`, steps }, options)),
          tenant,
        );
      };
      const outcomes = await Promise.allSettled(plans.map((one, index) => user.run(one.tenant, () => act(one, index))));
      await pool.close();
      puppet.stop();
      expect(crossed).toEqual([]);
      for (const { reason } of outcomes.filter(({ status }) => status === 'rejected')) {
        expect(reason.code).toMatch(/^(ABORTED|TIMEOUT|CLOSED|OUTCOME_UNKNOWN|CONNECT_FAILED)$/);
      }
    },
  );
  await fc.assert(property, { seed: 20_260_728, numRuns: 40, endOnFailure: true });
  expect(Math.min(reached.progress, reached.result)).toBeGreaterThan(0);
});
