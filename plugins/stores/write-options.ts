import { checkOptions, rules, type Rules, type StoreWriteOptions } from '../../src/plugin/index.js';

const RULES: Rules<StoreWriteOptions> = { ttlMs: rules.wait, keepTtl: rules.boolean };

/** Checks the options of a `set`, and returns the value's time to live, or `'keep'` for that of the value it replaces. */
export function lifetimeOf(options: StoreWriteOptions = {}): number | 'keep' {
  checkOptions('set', options, RULES, 'INVALID_ARGUMENTS');
  return options.keepTtl ? 'keep' : (options.ttlMs ?? Infinity);
}

export type CreateOptions = Pick<StoreWriteOptions, 'ttlMs'>;

/** The same for a `setIfAbsent`. */
export function lifetimeOfNew(options: CreateOptions = {}): number {
  checkOptions('setIfAbsent', options, { ttlMs: rules.duration }, 'INVALID_ARGUMENTS');
  return options.ttlMs ?? Infinity;
}
