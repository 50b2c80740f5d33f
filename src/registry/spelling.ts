import { hashOf } from '../support/json/json.js';
import { SAFE_TOOL_NAME } from '../support/mcp/tool-name.js';

const HASH_LENGTH = 8;
const MAX_STEM_LENGTH = 64 - HASH_LENGTH - 1;
/** A long name keeps both ends: the start names the server, and the end the action. */
const KEPT_START_LENGTH = 22;

/** Turns a proposed name into a valid one. With a `salt`, the result differs from the one without. */
export type Spelling = (proposal: string, salt?: unknown) => string;

const shortHash = (value: unknown): string => hashOf(value).slice(0, HASH_LENGTH);

/** Prompt names go to no model API, so any text is valid. */
export const spellPrompt: Spelling = (proposal, salt) => (salt ? `${proposal}_${shortHash(salt)}` : proposal);

export const spellTool: Spelling = (proposal, salt) => {
  if (!salt && SAFE_TOOL_NAME.test(proposal)) return proposal;
  const replaced = proposal.replace(/[^a-zA-Z0-9_-]+/g, '_');
  const stem = /^[a-zA-Z]/.test(replaced) ? replaced : `tool_${replaced}`.replace(/^tool_+/, 'tool_');
  // Names in non-Latin scripts would all become the same, so they get a hash.
  const isStillDistinct = !/\P{ASCII}/u.test(proposal) && SAFE_TOOL_NAME.test(stem);
  if (!salt && isStillDistinct) return stem;
  const end = stem.slice(KEPT_START_LENGTH + 1 - MAX_STEM_LENGTH);
  const short = stem.length > MAX_STEM_LENGTH ? `${stem.slice(0, KEPT_START_LENGTH)}_${end}` : stem.replace(/_+$/, '');
  return `${short}_${shortHash(salt ?? proposal)}`;
};
