import type { GuardOptions, TenantOptions } from '../contracts/options.js';
import { MANAGER_RULES, START_RULES } from '../support/options/tables.js';
import { type Rules, rules } from '../support/options/check.js';

const GUARD_RULES: Rules<GuardOptions> = { types: rules.textList, exempt: rules.object, allowRequest: rules.function };

const { tenant: _tenant, ...COMMON_RULES } = MANAGER_RULES;

export const TENANT_RULES: Rules<TenantOptions> = {
  ...COMMON_RULES,
  servers: rules.function,
  sharedServers: rules.object,
  guard: rules.nested(GUARD_RULES),
  start: rules.nested(START_RULES),
  maxTenants: rules.count,
  idleTimeout: rules.duration,
};
