import type { Globs, ToolHints, ToolSelector } from '../../contracts/confirmation.js';
import type { RegisteredTool } from '../../contracts/events.js';
import { isRecord } from '../json/json.js';
import { type Rules, rules } from '../options/check.js';
import { matchesAny } from '../text/glob.js';

const HINTS = ['readOnlyHint', 'destructiveHint', 'idempotentHint', 'openWorldHint'] as const;
const GLOBS = rules.oneOrMany(rules.custom('a glob, such as "read_*"', rules.text.accepts));

/** For `checkOptions`. A misspelt condition would otherwise make a selector match every tool. */
export const SELECTOR_RULES: Rules<ToolSelector> = {
  server: GLOBS,
  tool: GLOBS,
  annotations: {
    ...rules.custom(
      'an object of hints, each true or false',
      (hints) => isRecord(hints) && !Object.values(hints).includes(undefined),
    ),
    members: Object.fromEntries(HINTS.map((hint) => [hint, rules.boolean])),
  },
};

/** A condition that is left out matches every name. */
export function matchesGlobs(name: string, globs: Globs | undefined): boolean {
  return globs === undefined || matchesAny(name, typeof globs === 'string' ? [globs] : globs);
}

/**
 * Whether a tool meets all of a selector's conditions, under any of `names`. Its annotations count only if its server is
 * one of `trustedServers`.
 */
export function matchesSelector(
  selector: ToolSelector,
  { server, annotations }: Pick<RegisteredTool, 'server' | 'annotations'>,
  names: readonly string[],
  trustedServers: Globs = [],
): boolean {
  if (!matchesGlobs(server, selector.server) || !names.some((name) => matchesGlobs(name, selector.tool))) return false;
  if (!selector.annotations) return true;
  const hints = hintsOf(matchesGlobs(server, trustedServers) ? annotations : undefined);
  return HINTS.every((hint) => (selector.annotations?.[hint] ?? hints[hint]) === hints[hint]);
}

/** A missing hint takes the protocol's default, which assumes the worst. */
function hintsOf(annotations: Partial<ToolHints> | undefined): ToolHints {
  const readOnlyHint = annotations?.readOnlyHint === true;
  return {
    readOnlyHint,
    destructiveHint: !readOnlyHint && annotations?.destructiveHint !== false,
    idempotentHint: readOnlyHint || annotations?.idempotentHint === true,
    openWorldHint: annotations?.openWorldHint !== false,
  };
}
