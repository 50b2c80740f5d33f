import { distance } from 'fastest-levenshtein';
import type { Interceptor } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { RpcError } from '../rpc/rpc-error.js';
import { fieldsChanged } from '../support/json/changes.js';
import { inWantedForm, stringifyExactly } from '../support/json/exact-json.js';
import { canonicalJson } from '../support/json/json.js';
import { STAND_INS, type StandIns } from '../support/lock-file/testing-hooks.js';
import { oneLine, quoted, truncate } from '../support/text/text.js';
import { RecordedAnswers } from './recorded-answers.js';
import {
  type RecordedCall,
  type RecordedRequest,
  readCalls,
  recordedForm,
  recordingAt,
  requireOrigin,
  valuesOf,
} from './recording.js';
import { standInFor } from './stand-in.js';

const MAX_SHOWN_CHARS = 500;
const MAX_SHOWN_FIELDS = 5;

/**
 * Answers each request from a file of `recordCalls`, and sends none. A request that was recorded several times gets its
 * answers in order, and then the last one again. A manager with a `lock` starts no server.
 */
export function replayCalls(path: string | URL): Interceptor {
  const file = recordingAt(path);
  const calls = readCalls(file);
  const answers = new RecordedAnswers(calls);
  const replay: Interceptor = (request, next) => {
    const origin = requireOrigin(request);
    if (origin.isApp) return next();
    const values = valuesOf(origin);
    const asked = recordedForm(request, values);
    const found = answers.next(asked, values);
    if (!found) {
      const message = `${file.subject} has no ${describe(asked)}. ${describeNearest(asked, calls)}`;
      throw new PatchbayError('NOT_FOUND', message, { server: asked.server });
    }
    const { result, error } = values.restore(found);
    if (!error) return inWantedForm(result!, origin.wantsBigIntegers);
    const sent = inWantedForm(error.cause, origin.wantsBigIntegers);
    const cause = sent && new RpcError(sent.code, sent.message, sent.data);
    throw new PatchbayError(error.code, error.message, { server: asked.server, cause });
  };
  return Object.assign(replay, { [STAND_INS]: standInsFor(calls) });
}

/** Each lists the resources that were read, so that a URI still leads to its server. */
function standInsFor(calls: readonly RecordedCall[]): StandIns {
  return (server, lock) => {
    if (!lock) return undefined;
    const entry = lock.servers.get(server);
    if (!entry) return { type: 'in-memory', server: () => Promise.reject(lock.lacks(server)) };
    const reads = calls.filter((call) => call.server === server && call.method === 'resources/read');
    return standInFor(entry, { resourceUris: reads.map(({ params }) => String(params.uri)) });
  };
}

const shown = (value: unknown): string => oneLine(truncate(stringifyExactly(value) ?? 'nothing', MAX_SHOWN_CHARS));

function describe({ tenant, server, method, params }: RecordedRequest): string {
  return `${oneLine(method)} to ${quoted(server)}${tenant === undefined ? '' : ` for ${quoted(tenant)}`} with ${shown(params)}`;
}

/** The nearest is the one for the same server, method and tool, then with the fewest other fields, then the most alike. */
function describeNearest(asked: RecordedRequest, calls: readonly RecordedCall[]): string {
  const textOf = ({ params }: RecordedRequest): string => canonicalJson(params).slice(0, MAX_SHOWN_CHARS);
  const ranked = calls.map(({ tenant, server, method, params }) => {
    const call = { tenant, server, method, params };
    const changes = fieldsChanged(call, asked);
    const major = changes.filter(({ path }) => ['server', 'method', 'params.name'].includes(path)).length;
    return { call, changes, major, edits: distance(textOf(call), textOf(asked)) };
  });
  const [nearest] = ranked.sort(
    (a, b) => a.major - b.major || a.changes.length - b.changes.length || a.edits - b.edits,
  );
  if (!nearest) return 'It is empty.';
  const fields = nearest.changes
    .slice(0, MAX_SHOWN_FIELDS)
    .map(
      ({ path, before, after }) => `\n  ${oneLine(path)}: ${shown(before)} was recorded, and now it is ${shown(after)}`,
    );
  return `The nearest is ${describe(nearest.call)}.${fields.join('')}`;
}
