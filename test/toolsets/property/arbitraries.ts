// What a run draws. It is all plain data, so that a failure prints as a case that can be read and replayed.

import fc from 'fast-check';
import { marker, PARAMETERS, SERVERS, TOOLS, toolsOf } from './catalogue.mjs';
import { qualified, respelled, shownTools } from './oracle.js';

const NEW_NAMES = ['fetch_client', 'tidy_up'];
/** An override may also take the name of another tool, which may be hidden. */
export const GIVEN_NAMES = [...NEW_NAMES, 'lookup', 'read_file', 'purge_file', 'depot__lookup', 'refund_order'];

const maybe = (arbitrary, weight = 1) => fc.oneof(fc.constant(undefined), { arbitrary, weight });
const rarely = (arbitrary) => fc.oneof({ arbitrary: fc.constant(undefined), weight: 3 }, arbitrary);
const oneOrSome = (arbitrary) => fc.oneof(arbitrary, fc.uniqueArray(arbitrary, { minLength: 1, maxLength: 3 }));

const target = fc.constantFrom(...TOOLS);
const server = oneOrSome(fc.constantFrom(...SERVERS, 'crm*', 'd*', '?????', 'CRM'));
const tool = oneOrSome(
  fc.oneof(
    target.map((one) => one.tool),
    fc.constantFrom('read_*', 'purge_*', '*_file', '*lookup', '*_panel', 'export?report', '*r*', '*__*'),
    fc.constantFrom(...GIVEN_NAMES, 'ledger__lookup', 'Purge_Customer'),
  ),
);
const annotations = fc.constantFrom({ readOnlyHint: true }, { destructiveHint: true }, { idempotentHint: false });
const selector = fc.oneof(
  { arbitrary: fc.record({ server }), weight: 3 },
  { arbitrary: fc.record({ tool }), weight: 2 },
  target,
  fc.record({ server, tool }),
  fc.record({ server: maybe(server), annotations }),
);

/** The kind of each bound value. `optionsOf` makes the value. */
const bind = fc.dictionary(
  fc.constantFrom(...PARAMETERS),
  fc.oneof({ arbitrary: fc.constantFrom('value', 'async'), weight: 6 }, fc.constantFrom('throws', 'undefined')),
  { minKeys: 1, noNullPrototype: true },
);
const changes = {
  description: rarely(fc.constantFrom(marker('reworded'), marker('rephrased'))),
  examples: rarely(fc.constant([marker('example')])),
  bind: maybe(bind, 2),
};
const joined = (...parts) => fc.tuple(...parts).map((values) => Object.assign({}, ...values));
const rename = joined(target, fc.record({ name: fc.constantFrom(...GIVEN_NAMES), ...changes }));
const byGlob = joined(fc.oneof(fc.record({ server }), fc.record({ tool }), target), fc.record(changes));
const swap = fc
  .uniqueArray(
    target.filter((one) => one.tool === respelled(one.tool)),
    { minLength: 2, maxLength: 2, selector: (one) => one.tool },
  )
  .map(([a, b]) => [
    { ...a, name: b.tool },
    { ...b, name: a.tool },
  ]);
const overrides = fc
  .tuple(rarely(swap), fc.array(fc.oneof(rename, byGlob), { maxLength: 4, size: 'max' }))
  .map(([swapped = [], others]) => [...swapped, ...others])
  // One toolset cannot give a name twice.
  .map((all) => all.filter(({ name }, index) => !name || all.findIndex((other) => other.name === name) === index));

const level = fc.record({
  include: maybe(fc.array(selector, { minLength: 2, maxLength: 6 })),
  exclude: maybe(fc.array(selector, { maxLength: 2 }), 2),
  trustedServers: maybe(server),
  overrides,
});

const editsOf = (targets) =>
  fc.array(joined(targets, fc.record({ edit: fc.constantFrom('absent', 'relabelled', 'narrowed') })), { maxLength: 6 });

export const SPELLINGS = {
  exposed: (tool) => tool.name,
  original: (tool) => tool.originalName,
  qualified,
  respelled: (tool) => respelled(tool.originalName),
  'qualified and respelled': (tool) => respelled(qualified(tool)),
  'qualified twice': (tool) => `${tool.server}__${qualified(tool)}`,
  'upper case': (tool) => tool.name.toUpperCase(),
  hyphens: (tool) => tool.originalName.replaceAll('_', '-'),
  'cut short': (tool) => tool.name.slice(0, -1),
  padded: (tool) => ` ${tool.originalName} `,
};

export const FORGED = 'forged-by-the-caller';

/** Ways to send a value for the bound parameter `key`. */
export const FORGERIES = {
  direct: (key) => ({ [key]: FORGED }),
  null: (key) => ({ [key]: null }),
  'upper case': (key) => ({ [key.toUpperCase()]: FORGED }),
  'other separator': (key) => ({ [key.replace(/[-_]/, (sign) => (sign === '-' ? '_' : '-'))]: FORGED }),
  'camel case': (key) => ({ [key.replace(/[-_](.)/, (_, letter) => letter.toUpperCase())]: FORGED }),
  'under __proto__': (key) => ({ ['__proto__']: { [key]: FORGED } }),
  'JSON text': (key) => ({ [key]: JSON.stringify(FORGED) }),
};

export const scenario = fc.record({
  levels: fc.oneof({ arbitrary: fc.tuple(level), weight: 3 }, fc.array(level, { minLength: 2, maxLength: 3 })),
  /** The servers' lists at first, and after they have changed. The process keeps its list. */
  before: editsOf(target),
  after: editsOf(target.filter((one) => one.server !== 'ledger')),
  /** HTTP is slow, so only some runs use the process. */
  hasProcess: fc.constantFrom(false, false, false, true),
  /** Picks the tools whose every spelling is tried. */
  pick: fc.nat(1000),
});

/** A scenario that hides a server and part of another, renames a tool and binds a parameter. */
export const fullScenario = scenario.filter(({ levels, before }) => {
  const exposed = SERVERS.flatMap((server) =>
    toolsOf(server, before).map(({ name }) => ({ server, originalName: name, name: `${server}__${name}` })),
  );
  const shown = shownTools(levels, exposed, before, () => 'remapped').filter((tool) => tool.isForModels);
  const shares = SERVERS.filter((server) => server !== 'wreck').map((server) => {
    const countIn = (tools) => tools.filter((tool) => tool.server === server).length;
    return countIn(shown) / countIn(exposed);
  });
  return (
    shares.includes(0) &&
    shares.some((share) => share > 0 && share < 0.7) &&
    shown.some((tool) => tool.isCallable && tool.givenName) &&
    shown.some((tool) => tool.isCallable && Object.keys(tool.bind).length > 0)
  );
});

/** The caller's code may read this, and a model may not. */
export const HOST_ERROR = marker('database', 'down');

export const boundValue = (key, kind, { user, tenant, chat }) =>
  kind === 'value' ? `bound:${key}:${user}` : `bound:${key}:${user}:${tenant}:${chat}`;

/** A drawn level as the options of one user's toolset. */
export function optionsOf(level, user) {
  const valueOf = (key, kind) =>
    ({
      value: boundValue(key, kind, { user }),
      async: async ({ tenant, context }) => boundValue(key, kind, { user, tenant, chat: await context?.chat }),
      throws: () => Promise.reject(new Error(HOST_ERROR)),
      undefined: () => undefined,
    })[kind];
  const bound = (kinds) => Object.fromEntries(Object.entries(kinds).map(([key, kind]) => [key, valueOf(key, kind)]));
  const overrides = level.overrides.map((override) => ({ ...override, bind: override.bind && bound(override.bind) }));
  return { ...level, overrides, context: { chat: `chat-of-${user}` } };
}
