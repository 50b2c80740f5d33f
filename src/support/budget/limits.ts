import { getHeapStatistics } from 'node:v8';
import type { BudgetLimits, BudgetOptions } from '../../contracts/budget.js';
import { type Rules, rules } from '../options/check.js';

export interface BudgetSettings {
  readonly tenant: BudgetLimits;
  readonly process: BudgetLimits;
}

const TENANT_DEFAULTS: BudgetLimits = {
  requests: 2000,
  bytes: 128 * 1024 * 1024,
  sockets: 500,
  // More than `requests`, so that a client which has used those up can still cancel them.
  clientSockets: 4000,
  tasks: 1000,
};

/** For a gateway without a pool, all of whose clients share one budget. */
export const SOLE_TENANT_DEFAULTS: BudgetLimits = {
  ...TENANT_DEFAULTS,
  requests: 10_000,
  sockets: Infinity,
  clientSockets: 20_000,
};

const processDefaults = (): BudgetLimits => ({
  requests: 50_000,
  // A message is copied on its way, and the application needs room too.
  bytes: Math.floor(getHeapStatistics().heap_size_limit / 4),
  sockets: 10_000,
  clientSockets: 100_000,
  tasks: 50_000,
});

const LIMIT_RULES: Rules<BudgetLimits> = {
  requests: rules.count,
  bytes: rules.count,
  sockets: rules.count,
  clientSockets: rules.count,
  tasks: rules.count,
};
const BUDGET_RULES: Rules<BudgetOptions> = { ...LIMIT_RULES, process: rules.nested(LIMIT_RULES) };
export const BUDGET_RULE = rules.nested(BUDGET_RULES);

export function budgetSettingsFor(
  { process = {}, ...tenant }: BudgetOptions = {},
  defaults = TENANT_DEFAULTS,
): BudgetSettings {
  return { tenant: withDefaults(tenant, defaults), process: withDefaults(process, processDefaults()) };
}

function withDefaults(given: Partial<BudgetLimits>, defaults: BudgetLimits): BudgetLimits {
  return { ...defaults, ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)) };
}
