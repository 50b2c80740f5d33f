import type { Globs, ToolSelector } from '../contracts/confirmation.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ToolOverride, ToolsetOptions } from '../contracts/toolset.js';
import { spellTool } from '../registry/spelling.js';
import { isRecord } from '../support/json/json.js';
import { SELECTOR_RULES } from '../support/mcp/selectors.js';
import { checkOptions, type Rule, type Rules, rules } from '../support/options/check.js';
import { MANAGER_RULES } from '../support/options/tables.js';
import { quoted } from '../support/text/text.js';

/** An override without its bound values, which may differ for each user. */
export interface OverrideShape extends Omit<ToolOverride, 'bind'> {
  readonly bound: readonly string[];
}

/** The options that decide what a toolset shows. They are plain JSON. */
export interface ToolsetShape {
  readonly include?: readonly ToolSelector[];
  readonly exclude?: readonly ToolSelector[];
  readonly trustedServers?: Globs;
  readonly overrides?: readonly OverrideShape[];
}

// The spread turns a hole into `undefined`, which `every` would skip.
const listOf = (items: string): Rule =>
  rules.custom(`a list of ${items}`, (value) => Array.isArray(value) && [...value].every(isRecord));
const SELECTORS = listOf(`selectors, such as [{ server: 'files', tool: 'read_*' }]`);

const TOOLSET_RULES: Rules<ToolsetOptions> = {
  include: SELECTORS,
  exclude: SELECTORS,
  trustedServers: SELECTOR_RULES.server,
  overrides: listOf('objects'),
  context: rules.any,
  confirmation: MANAGER_RULES.confirmation,
};

const OVERRIDE_RULES: Rules<ToolOverride> = {
  server: SELECTOR_RULES.server,
  tool: SELECTOR_RULES.tool,
  name: rules.custom(
    'a name that every model accepts: a letter, and then up to 63 letters, digits, "_" or "-"',
    (name) => typeof name === 'string' && spellTool(name) === name,
  ),
  description: rules.text,
  examples: rules.textList,
  // A Map, a promise or a class with getters has no members of its own, and so would bind nothing.
  bind: rules.custom(
    'a plain object of parameters and their values',
    (bind) =>
      isRecord(bind) &&
      !Object.hasOwn(bind, '__proto__') &&
      Object.getPrototypeOf(Object.getPrototypeOf(bind) ?? bind) === null,
  ),
};

export const isExactName = (globs: Globs | undefined): globs is string =>
  typeof globs === 'string' && !/[*?]/.test(globs);

/** Checks a toolset's options. Each field is read by name, so that an instance of a class loses none. */
export function shapeOf(options: ToolsetOptions): ToolsetShape {
  checkOptions('A toolset', options, TOOLSET_RULES);
  const selectorsIn = (list: 'include' | 'exclude'): ToolSelector[] | undefined =>
    options[list]?.map((selector, index) => {
      const subject = `Selector ${index + 1} of a toolset's "${list}"`;
      checkOptions(subject, selector, SELECTOR_RULES);
      const { server, tool, annotations } = selector;
      // As in `{ server: serverByRole[role] }` for an unknown role.
      if (list === 'include' && (server ?? tool ?? annotations) === undefined && Object.keys(selector).length > 0)
        throw new PatchbayError(
          'INVALID_CONFIG',
          `${subject} has only undefined conditions, so it would take every tool.`,
        );
      return { server, tool, annotations };
    });
  const names = new Set<string>();
  const overrides = options.overrides?.map((override, index) => {
    const subject = `Override ${index + 1} of a toolset`;
    checkOptions(subject, override, OVERRIDE_RULES);
    const { server, tool, name, description, examples, bind = {} } = override;
    if (name !== undefined) {
      if (!isExactName(server) || !isExactName(tool))
        throw new PatchbayError(
          'INVALID_CONFIG',
          `${subject} has a "name", so it needs one exact "server" and "tool".`,
        );
      if (names.has(name))
        throw new PatchbayError('INVALID_CONFIG', `${subject} gives the name ${quoted(name)} a second time.`);
      names.add(name);
    }
    return { server, tool, name, description, examples, bound: Object.keys(bind) };
  });
  const { trustedServers } = options;
  return { include: selectorsIn('include'), exclude: selectorsIn('exclude'), trustedServers, overrides };
}
