import { type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { CallerView } from './caller-view.js';
import type { Publisher } from './publisher.js';
import type { NamedKind, Selection } from './selection.js';

const MAX_SERVERS_NAMED = 5;
/** More than any listed name has, even with its server's name before it. */
const MAX_NAME_LENGTH = 20_000;

/** Cuts short a name that is too long to be found, so that it is not respelled and hashed whole. */
export const withinNameLength = (name: string): string => name.slice(0, MAX_NAME_LENGTH);

/** The error for a tool or prompt that a lock withholds, if `name` means one. With `server`, its original name does too. */
export function lockMismatch(
  selection: Selection,
  kind: NamedKind,
  name: string,
  { server, view }: { server?: string; view?: CallerView },
): PatchbayError | undefined {
  for (const entry of selection.candidates(server)) {
    const lists = view?.listsOf(entry) ?? entry.connection.catalogue;
    const meant = selection
      .withheld(kind, entry, lists)
      .find((item) => [item.name, `${item.server}__${item.originalName}`, server && item.originalName].includes(name));
    if (meant) return lists.list(kind).refused.get(meant.originalName);
  }
  return undefined;
}

/** The error for a name that was not found, with the likeliest cause. It says nothing of what the selection hides. */
export function unknownName(
  selection: Selection,
  publisher: Publisher,
  kind: NamedKind,
  name: string,
  { suggests = true, view }: { suggests?: boolean; view?: CallerView } = {},
): PatchbayError {
  const mismatch = lockMismatch(selection, kind, name, { view });
  if (mismatch) return mismatch;
  const [code, noun] = kind === 'tools' ? (['TOOL_NOT_FOUND', 'tool'] as const) : (['NOT_FOUND', 'prompt'] as const);
  // Without a valid definition, a toolset cannot tell whether a tool would be one of its own.
  const filter = kind === 'tools' ? selection.filter : undefined;
  for (const { connection } of filter ? [] : selection.shown()) {
    const refusal = connection.catalogue.list(kind).refused.get(name);
    if (refusal && refusal.code !== 'LOCK_MISMATCH')
      return refusal.code === 'TOO_LARGE' ? refusal : connection.server.recode(refusal, code);
  }
  const owner = filter?.renamed(name)?.server ?? publisher[kind].nameTable.holderOf(withinNameLength(String(name)));
  const [holder] = selection.shown(owner ?? '').filter(({ isListed }) => !isListed);
  if (holder && (!filter || filter.renamed(name) || filter.coversAllCalls(holder.name))) {
    const { state, error } = holder.connection.lifecycle.status;
    const message = `The ${noun} ${quoted(name)} belongs to the server ${quoted(holder.name)}, which is not connected (${state}).`;
    return new PatchbayError(code, error ? `${message} ${error.message}` : message, { server: holder.name });
  }
  // While a name's server is down, no other server's tool is suggested: a model would call it in place of this one.
  const names =
    holder || !suggests ? [] : selection.named(kind, new CallerView(publisher, new Map())).map((item) => item.name);
  return notFound(
    selection,
    code,
    `No server offers the ${noun} ${quoted(String(name))}.${suggestionFor(String(name), names)}`,
  );
}

/** An error that also names the servers whose lists are unknown, since they may be the cause. */
export function notFound(selection: Selection, code: ErrorCode, message: string): PatchbayError {
  const absent = selection
    .shown()
    .filter(({ isListed }) => !isListed)
    .slice(0, MAX_SERVERS_NAMED)
    .map(({ name, connection }) => `${quoted(name)} (${connection.lifecycle.state})`);
  return new PatchbayError(code, absent.length === 0 ? message : `${message} Not connected: ${absent.join(', ')}.`);
}
