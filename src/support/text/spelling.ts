import { hashOf } from '../json/json.js';

/** What OpenAI, Anthropic, Gemini and Bedrock Converse all accept. */
const SAFE_NAME = /^[a-zA-Z][a-zA-Z0-9_-]{0,63}$/;
const HASH_LENGTH = 8;
const MAX_STEM = 64 - HASH_LENGTH - 1;
/** A long name keeps both ends: the start says whose it is, and the end what it does. */
const KEPT_START = 22;

/** Turns a proposal into a name that its readers accept. With a `salt`, the name must differ from the plain one. */
export type Spelling = (proposal: string, salt?: unknown) => string;

const shortHash = (value: unknown): string => hashOf(value).slice(0, HASH_LENGTH);

/** Only people read a prompt's name, so any text will do. */
export const spellPrompt: Spelling = (proposal, salt) => (salt ? `${proposal}_${shortHash(salt)}` : proposal);

export const spellTool: Spelling = (proposal, salt) => {
  if (!salt && SAFE_NAME.test(proposal)) return proposal;
  const replaced = proposal.replace(/[^a-zA-Z0-9_-]+/g, '_');
  const stem = /^[a-zA-Z]/.test(replaced) ? replaced : `tool_${replaced}`.replace(/^tool_+/, 'tool_');
  // Names in other scripts would all come out alike, and then depend on their order.
  const keepsItsSense = !/\P{ASCII}/u.test(proposal) && SAFE_NAME.test(stem);
  if (!salt && keepsItsSense) return stem;
  const end = stem.slice(KEPT_START + 1 - MAX_STEM);
  const short = stem.length > MAX_STEM ? `${stem.slice(0, KEPT_START)}_${end}` : stem.replace(/_+$/, '');
  return `${short}_${shortHash(salt ?? proposal)}`;
};
