import { isRecord } from '../support/json/json.js';
import { misspeltName, plainSpelling } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import type { EntryFields } from './fields.js';
import { switchOf } from './sections.js';

// Hosts often add fields, so an unknown field is ignored, unless it looks like a misspelt restriction.

export const INCLUDE_FIELDS = ['includeTools', 'enabled_tools', 'allowedTools', 'allowed_tools', 'available_tools'];
export const EXCLUDE_FIELDS = ['excludeTools', 'disabled_tools', 'disabledTools', 'blockedTools', 'blocked_tools'];

interface Restriction {
  /** The correct names. The first is the one suggested for a synonym. */
  readonly fields: readonly string[];
  /** Other words for it, in lower case and without separators. */
  readonly synonyms?: RegExp;
  /** Whether this value restricts the server, so that ignoring it would be unsafe. */
  readonly restricts: (value: unknown) => boolean;
}

const isWord = (value: unknown, words: RegExp): boolean =>
  typeof value !== 'object' && words.test(String(value as string | number | boolean));
const isOn = (value: unknown): boolean => !isWord(value, /^(false|no|off|0)$/i);
const isOff = (value: unknown): boolean => !isWord(value, /^(true|yes|on|1)$/i);
const isList = (value: unknown): boolean => Array.isArray(value) || typeof value === 'string' || isRecord(value);
const hasItems = (value: unknown): boolean => isList(value) && Object.keys(value as object).length > 0;
const always = (): boolean => true;

const toolList = (verbs: string): RegExp => new RegExp(`^(tools?)?(${verbs})(list(ed)?)?(tools?)?(list|names)?$`);

const COMMON_RESTRICTIONS: Restriction[] = [
  {
    fields: EXCLUDE_FIELDS,
    synonyms: toolList(
      'exclude[ds]?|disabled?|block(ed)?|deny|denied|disallow(ed)?|hide|hidden|ignored?|forbid(den)?|black',
    ),
    restricts: hasItems,
  },
  {
    fields: [...INCLUDE_FIELDS, 'tools'],
    synonyms: toolList('include[ds]?|enabled?|allow(ed)?|permit(ted)?|only|white|filter'),
    restricts: isList,
  },
  { fields: ['disabled'], synonyms: /^(is)?(disabled|inactive|off)$/, restricts: isOn },
  { fields: ['enabled'], synonyms: /^(is)?(enabled|active)$/, restricts: isOff },
];
const PLUGIN_RESTRICTIONS: Restriction[] = COMMON_RESTRICTIONS.map(({ fields, restricts }) => ({
  fields: fields.filter((field) => field !== 'tools'),
  restricts,
}));
const BUILT_IN_RESTRICTIONS: Restriction[] = [
  ...COMMON_RESTRICTIONS,
  { fields: ['maxConcurrent', 'maxTotalTimeout'], restricts: always },
  { fields: ['sandboxEnabled'], restricts: isOn },
  { fields: ['oauth'], restricts: (value) => value === false || isRecord(value) },
];
const OAUTH_RESTRICTIONS: Restriction[] = [
  { fields: ['issuer', 'scope', 'scopes'], restricts: always },
  { fields: ['dpop'], restricts: isOn },
  { fields: ['enabled'], restricts: isOff },
];

/** Throws for a misspelling or a synonym of a restricting field. For a plugin's type, only misspellings count. */
export function refuseMisspeltFields(entry: EntryFields, isPluginType: boolean): void {
  if (isPluginType) return refuse(entry, PLUGIN_RESTRICTIONS);
  refuse(entry, BUILT_IN_RESTRICTIONS, ['auth']);
  for (const field of ['oauth', 'auth']) refuse(entry.objectIfAny(field), OAUTH_RESTRICTIONS);
  // In Codex, `tools` has a table for each tool. A list or a disabled tool in it is a filter that we would not apply.
  const tools = entry.objectIfAny('tools');
  const isFilter = (value: unknown): boolean => Array.isArray(value) || value === false || switchOf(value) === 'off';
  const filter = tools?.names.find((name) => isFilter(tools.raw(name)));
  if (filter !== undefined)
    tools?.withhold(filter, 'is not read, and would restrict nothing. Did you mean "includeTools" or "excludeTools"?');
}

function refuse(entry: EntryFields | undefined, restrictions: Restriction[], others: string[] = []): void {
  const known = [...restrictions.flatMap(({ fields }) => fields), ...others];
  for (const name of entry?.names ?? []) {
    const value = entry?.raw(name);
    if (value === undefined || known.includes(name)) continue;
    const candidates = restrictions.filter(({ restricts }) => restricts(value));
    const words = plainSpelling(name);
    const meant = misspeltName(name, known) ?? candidates.find(({ synonyms }) => synonyms?.test(words))?.fields[0];
    if (meant !== undefined && candidates.some(({ fields }) => fields.includes(meant))) {
      entry?.withhold(name, `is not a field, and would restrict nothing. Did you mean ${quoted(meant)}?`);
    }
  }
}
