import fc from 'fast-check';
import { expect, test } from 'vitest';
import { connectPuppet } from '../support/eras.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { form, text } from '../support/puppet.js';

const TIMEOUT_MS = 1050;
const pick = fc.nat(20);
const step = fc.oneof(
  { weight: 3, arbitrary: fc.tuple(fc.constant('call'), fc.constantFrom(0, 0, 0, 1, 2, 2, 3)) },
  { weight: 2, arbitrary: fc.tuple(fc.constantFrom('respond', 'abort'), pick) },
  { weight: 4, arbitrary: fc.tuple(fc.constantFrom('elicit', 'reply'), pick) },
  { weight: 2, arbitrary: fc.tuple(fc.constant('wait'), fc.nat(8)) },
);

/** Plays the steps on a manager, and on the documented rules written with plain lists. */
async function play(steps) {
  const [calls, elicitations] = [[], []];
  const handlerOf =
    (owner) =>
    (_, { signal }) =>
      new Promise((reply) => Object.assign(elicitations.at(-1), { owner, signal, reply }));
  const callers = [{ user: 0 }, { user: 1 }, 'text', 'other text'].map((context, index) => ({
    context,
    onElicitation: handlerOf(index),
  }));
  const { manager, puppet } = await connectPuppet('handshake', {
    options: { onElicitation: handlerOf('manager') },
    config: { timeout: TIMEOUT_MS },
    answers: { 'tools/call': () => new Promise((respond) => (calls.at(-1).respond = respond)) },
  });
  const inState = (...states) => calls.filter(({ state }) => states.includes(state));
  const isHeld = (call) => elicitations.some(({ isOpen, causes }) => isOpen && causes.includes(call));
  let hasAskedWhenIdle = false;

  const actions = {
    call(caller) {
      const controller = new AbortController();
      const call = { caller, controller, state: 'open', outcome: 'open', expected: 'open', silentMs: 0 };
      calls.push(call);
      manager.executeTool('echo', {}, { ...callers[caller], signal: controller.signal }).then(
        () => (call.outcome = 'ok'),
        ({ code }) => (call.outcome = code),
      );
    },
    respond(index) {
      const call = inState('open', 'abandoned')[index % inState('open', 'abandoned').length];
      if (!call) return;
      call.respond(text('done'));
      Object.assign(call, { state: 'answered' }, call.state === 'open' && { expected: 'ok' });
    },
    abort(index) {
      const call = inState('open')[index % inState('open').length];
      if (!call) return;
      call.controller.abort();
      Object.assign(call, { state: 'abandoned', expected: 'ABORTED' });
    },
    elicit() {
      const [causes, possible] = [inState('open'), inState('open', 'abandoned')];
      hasAskedWhenIdle ||= possible.length === 0 && calls.length > 0;
      const callerCount = (list) => new Set(list.map(({ caller }) => caller)).size;
      const isOwned = causes.length > 0 && callerCount(hasAskedWhenIdle ? calls : possible) === 1;
      elicitations.push({ causes, isOpen: true, expectedOwner: isOwned ? causes[0].caller : 'manager' });
      void puppet.ask('elicitation/create', form('Go on?'));
    },
    reply(index) {
      const open = elicitations.filter(({ isOpen }) => isOpen);
      const elicitation = open[index % open.length];
      if (!elicitation) return;
      elicitation.reply({ action: 'decline' });
      elicitation.isOpen = false;
      for (const call of elicitation.causes) call.silentMs = 0;
    },
    async wait(tenths) {
      for (const call of inState('open').filter((open) => !isHeld(open))) {
        call.silentMs += tenths * 100;
        if (call.silentMs >= TIMEOUT_MS) Object.assign(call, { state: 'abandoned', expected: 'TIMEOUT' });
      }
      await pass(tenths * 100);
    },
  };

  for (const [action, argument] of steps) {
    await actions[action](argument);
    await pass(0);
    // The first call and the first elicitation import modules.
    while (calls.some(({ respond }) => !respond) || elicitations.some(({ signal }) => !signal)) await pass(0);
    for (const elicitation of elicitations.filter(({ isOpen, causes }) => isOpen && causes.length > 0)) {
      if (elicitation.causes.every(({ expected }) => expected === 'ABORTED' || expected === 'TIMEOUT')) {
        Object.assign(elicitation, { isOpen: false, isWithdrawn: true });
      }
    }
    expect(calls.map(({ outcome }) => outcome)).toEqual(calls.map(({ expected }) => expected));
    expect(elicitations.map(({ owner, signal }) => [owner, signal.aborted])).toEqual(
      elicitations.map(({ expectedOwner, isWithdrawn = false }) => [expectedOwner, isWithdrawn]),
    );
  }
  await manager.close();
}

test('an elicitation that names no call has the documented owner, pauses its possible causes, and ends with them', async () => {
  useFakeTime();
  await fc.assert(fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), play), { seed: 21, numRuns: 200 });
});
