import { randomBytes } from 'node:crypto';
import type { StorePlugin } from '../../contracts/store.js';
import { checkOptions, type Rules, rules } from '../../support/options/check.js';
import { OPTIONAL_STORE_RULES } from './optional-store-rules.js';
import { DEFAULT_TIMEOUT_MS, Findings, step } from './steps.js';
import { KeySpace, StoreProbe } from './store-probe.js';
import { FIRST_STORE_RULE, readsBack, STORE_RULES, type StoreRule } from './store-rules.js';

export interface StoreCheckOptions {
  /** The longest wait for any one step, in milliseconds. By default, five seconds. */
  readonly timeout?: number;
}

const OPTION_RULES: Rules<StoreCheckOptions> = { timeout: rules.duration };
const REQUIRED_METHODS = ['get', 'set', 'delete', 'withLock'] as const;

/**
 * Checks a store against the contract, with the optional members that it has, under any test runner. `make` is called
 * twice, and if the two stores share their data, they are checked against each other. It writes only under a random
 * prefix, deletes what it wrote, and closes nothing. Rejects with an error that lists each broken rule.
 */
export async function checkStorePlugin(
  make: () => StorePlugin | Promise<StorePlugin>,
  options: StoreCheckOptions = {},
): Promise<void> {
  checkOptions('checkStorePlugin', options, OPTION_RULES);
  if (typeof make !== 'function') throw new TypeError('checkStorePlugin takes a function that returns a store.');
  const { timeout = DEFAULT_TIMEOUT_MS } = options;
  const store = await open(make, timeout);
  let other = await open(make, timeout);
  const findings = new Findings('The store');

  async function check(name: string, rule: StoreRule): Promise<void> {
    const space = new KeySpace(`check-${randomBytes(6).toString('hex')}/`, timeout);
    await findings.check(name, () => rule(new StoreProbe(store, space), new StoreProbe(other, space)));
    await space.end(store);
  }

  await check(FIRST_STORE_RULE, async (first, second) => {
    await readsBack(first, second);
    // Independent stores owe each other nothing, so one plays both parts.
    if ((await second.get('key')) !== 'value') other = store;
  });
  // If the first check fails, every other one would fail for the same reason.
  findings.throwIfAny();
  for (const [name, rule] of Object.entries(STORE_RULES)) await check(name, rule);
  // Most of these wait for an expiry or a listener, so they run together.
  const optional = Object.entries(OPTIONAL_STORE_RULES).filter(([, { needs }]) => needs.every((name) => store[name]));
  await Promise.all(optional.map(([name, rule]) => check(name, rule.check)));
  findings.throwIfAny();
}

async function open(make: () => StorePlugin | Promise<StorePlugin>, timeout: number): Promise<Required<StorePlugin>> {
  const store = await step('make()', timeout, make);
  const missing = REQUIRED_METHODS.find((name) => typeof store?.[name] !== 'function');
  if (missing) throw new TypeError(`What make() returned has no ${missing}() method.`);
  return store as Required<StorePlugin>;
}
