import { rules, type Rules, type StoreWriteOptions } from '../../src/plugin/index.js';

export const WRITE_RULES: Rules<StoreWriteOptions> = { ttlMs: rules.wait, keepTtl: rules.boolean };
