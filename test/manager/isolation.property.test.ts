import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { askClient, ERAS } from '../support/eras.js';
import { HttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { form, Puppet, text, tool } from '../support/puppet.js';

/** One name begins another, as a careless purge or key would confuse them. */
const TENANTS = ['ann', 'anna', 'bob'];
const STEPS = ['progress', 'log', 'ask', 'late log', 'late ask', 'announce'];
const FAILURES = /^(ABORTED|TIMEOUT|CLOSED|OUTCOME_UNKNOWN|CONNECT_FAILED) /;
const ms = fc.integer({ min: 0, max: 12 });
const plan = fc.record({
  tenant: fc.constantFrom(...TENANTS),
  startMs: fc.integer({ min: 0, max: 60 }),
  lookUp: fc.constantFrom('none', 'list', 'search', 'relist'),
  listMs: ms,
  confirmMs: ms,
  ending: fc.constantFrom('none', 'none', 'none', 'none', 'abort', 'timeout', 'evict', 'purge'),
  endMs: ms,
  hasOwnHandler: fc.boolean(),
  steps: fc.array(fc.tuple(ms, fc.constantFrom(...STEPS, ...STEPS, 'wait', 'crash')), { maxLength: 3 }),
});

/** One pool with a shared server. All that the server says of a call bears its mark, `<tenant>/<number>`. */
class World {
  user = new AsyncLocalStorage();
  /** What reached a tenant, or was sent for one, that was another's. */
  crossed = [];
  /** By tenant: whether it must have its approval, must not, or may either way. */
  approval = new Map();
  #purged = new Set();
  #background: Promise<unknown>[] = [];
  #listMs = new Map();

  constructor(puppet, reached) {
    this.puppet = puppet;
    this.reached = reached;
    puppet.answers['tools/call'] = (params, exchange) => this.#serve(params, exchange);
    const isHttp = puppet instanceof HttpPuppet;
    if (isHttp) puppet.answers['tools/list'] = (_, { headers }) => this.#list(headers.authorization);
    this.config = puppet.config(isHttp ? { headers: () => ({ authorization: this.user.getStore() ?? 'pool' }) } : {});
  }

  async open(maxConcurrent) {
    this.pool = testPool({
      sharedServers: { shared: { ...this.config, maxConcurrent } },
      onElicitation: (question, context) => this.#answerAs(context.tenant, question, context),
      confirmation: { requestConfirmation: (request) => this.#inBackground(this.#confirm(request)) },
    });
    await this.user.run('ann', () => this.pool.get('ann'));
  }

  async act({ tenant, startMs, lookUp, listMs, confirmMs, ending, endMs, hasOwnHandler, steps }, index) {
    await sleep(startMs);
    this.approval.set(tenant, this.#purged.has(tenant) ? undefined : this.approval.get(tenant));
    const manager = await this.pool.get(tenant);
    manager.logs$.subscribe(({ data }) => this.#note('log', data, tenant));
    this.#listMs.set(tenant, listMs);
    if (lookUp === 'relist') await manager.updateTools('shared');
    if (lookUp === 'list') this.#noteTools(Object.values(await manager.getAllTools()), tenant);
    if (lookUp === 'search')
      this.#noteTools(
        (await manager.searchTools('own')).map((found) => found.tool),
        tenant,
      );

    if (ending === 'evict') void this.#inBackground(sleep(endMs).then(() => this.pool.evict(tenant)));
    if (ending === 'purge') void this.#inBackground(sleep(endMs).then(() => this.#purge(tenant)));
    const options = {
      context: { tenant, confirmMs },
      signal: ending === 'abort' ? AbortSignal.timeout(endMs) : undefined,
      timeout: ending === 'timeout' ? endMs + 1 : undefined,
      onProgress: ({ message }) => this.#note('progress', message, tenant),
      onLog: ({ data }) => this.#note('log', data, tenant),
      onElicitation: hasOwnHandler ? (question, context) => this.#answerAs(tenant, question, context) : undefined,
    };
    this.#note(
      'result',
      textOf(await manager.executeTool('echo', { mark: `${tenant}/${index}`, steps }, options)),
      tenant,
    );
  }

  async settle() {
    while (this.#background.length > 0) await Promise.all(this.#background.splice(0));
  }

  #inBackground(work) {
    this.#background.push(work);
    return work;
  }

  #note(kind, mark, ...hearers) {
    this.reached.add(kind);
    for (const hearer of [...hearers, this.user.getStore()]) {
      if (hearer !== undefined && !mark.startsWith(`${hearer}/`))
        this.crossed.push(`${hearer} got the ${kind} of ${mark}`);
    }
  }

  #noteTools(tools, tenant) {
    for (const { title } of tools) if (title) this.#note('list', title, tenant);
  }

  #answerAs(by, { message }, { tenant, context }) {
    if (by) this.#note('question', message, by, tenant, context?.tenant);
    return by ? { action: 'accept', content: { by } } : { action: 'decline' };
  }

  /** The person takes a while, and then says "always", though the tenant may have been purged meanwhile. */
  async #confirm({ tenant, context, approval }) {
    await sleep(context.confirmMs);
    const isRemembered = await approval.remember().then(
      () => true,
      () => false,
    );
    if (isRemembered && !this.#purged.has(tenant)) this.approval.set(tenant, true);
    return true;
  }

  async #purge(tenant) {
    this.#purged.add(tenant);
    this.approval.set(tenant, false);
    await this.pool.purge(tenant);
  }

  async #list(tenant) {
    await sleep(this.#listMs.get(tenant) ?? 0);
    const tools = [tool('echo'), tool(`own_${tenant}`, { title: `${tenant}/tool` })];
    return { tools, ...(this.puppet.era === 'stateless' && { cacheScope: 'private', ttlMs: 60_000 }) };
  }

  /** Does a call's steps whether or not it is cancelled, as many servers do. */
  async #serve(params, { headers, response, notify, ask }) {
    const { puppet } = this;
    const { mark, steps } = params.arguments;
    const own = notify ? { era: puppet.era, notify, ask } : puppet;
    const noteAnswer = (answer) => {
      if (answer?.content && !mark.startsWith(`${answer.content.by}/`))
        this.crossed.push(`${answer.content.by} answered ${mark}`);
      return text(mark);
    };
    if (headers) {
      if (!mark.startsWith(`${headers.authorization}/`)) this.crossed.push(`${mark} ran as ${headers.authorization}`);
      if (headers.cookie) this.#note('cookie', headers.cookie.slice('login='.length), headers.authorization);
      response.setHeader('set-cookie', `login=${mark}`);
    }
    if (params.inputResponses) return noteAnswer(params.inputResponses.only);
    const log = (channel) => channel.notify('notifications/message', { level: 'info', data: mark });
    const later = (delay, work) => void this.#inBackground(sleep(40 + delay).then(work));
    for (const [delay, step] of steps) {
      await sleep(delay);
      if (step === 'crash') puppet.drop();
      if (step === 'announce') puppet.notify('notifications/tools/list_changed');
      if (step === 'log') log(own);
      if (step === 'late log') later(delay, () => log(puppet));
      if (step === 'late ask') {
        later(delay, () => void puppet.ask('elicitation/create', form(mark)).then(({ result }) => noteAnswer(result)));
      }
      if (step === 'progress') {
        own.notify('notifications/progress', { progressToken: params._meta.progressToken, progress: 1, message: mark });
      }
      if (step === 'ask') return askClient(own, params, 'elicitation/create', form(mark), noteAnswer);
    }
    return text(mark);
  }
}

describe.each(ERAS)('on a shared %s server', (era) => {
  const asks = era === 'stateless' ? ['question'] : [];
  it.each([
    ['a WebSocket', Puppet, asks],
    ["HTTP with each tenant's token", HttpPuppet, ['question', 'log', 'list', 'cookie']],
  ])('nothing of one tenant reaches another over %s, and a purge is final and exact', async (_, Server, kinds) => {
    const reached = new Set();
    const plansOf = fc.array(plan, { minLength: 2, maxLength: 8 });
    const property = fc.asyncProperty(plansOf, fc.constantFrom(undefined, 1), async (plans, maxConcurrent) => {
      const world = new World(await Server.start({ era }), reached);
      try {
        await world.open(maxConcurrent);
        const acts = plans.map((one, index) => world.user.run(one.tenant, () => world.act(one, index)));
        const outcomes = await Promise.allSettled(acts);
        await world.settle();
        expect(world.crossed).toEqual([]);
        for (const { reason } of outcomes.filter(({ status }) => status === 'rejected'))
          expect(`${reason.code} ${reason.message}`).toMatch(FAILURES);
        for (const [tenant, isApproved] of world.approval) {
          if (isApproved === undefined) continue;
          reached.add(isApproved ? 'approval' : 'purge');
          const approvals = await world.pool.use(tenant, (manager) => manager.approvals.list());
          expect([tenant, approvals.length]).toEqual([tenant, Number(isApproved)]);
        }
      } finally {
        await world.pool.close();
        world.puppet.stop();
      }
    });
    await fc.assert(property, { seed: 20_260_728, numRuns: 30, endOnFailure: true });
    expect(reached).toEqual(new Set(['result', 'progress', 'approval', 'purge', ...kinds]));
  });
});
