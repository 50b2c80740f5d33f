import { fieldsChanged } from '../support/json/changes.js';
import { canonicalJson } from '../support/json/json.js';
import { type LocalValues, PLACEHOLDER } from '../support/lock-file/local-values.js';
import { REDACTED } from '../support/secrets/secrets.js';
import { escapeRegExp } from '../support/text/text.js';
import { keyOf, type RecordedCall, type RecordedRequest } from './recording.js';

/** Where a recorded request had a value that this machine does not know. */
const GAP = new RegExp(`${PLACEHOLDER.source}|${escapeRegExp(REDACTED)}`);

/** The answers to one request, in order. */
interface Answers {
  readonly calls: RecordedCall[];
  used: number;
}

/** The recorded requests as one machine would write them. */
interface LocalIndex {
  readonly byKey: Map<string, Answers>;
  readonly withGaps: { readonly request: RecordedRequest; readonly answers: Answers }[];
}

/** Finds the next answer to a request in a recording. */
export class RecordedAnswers {
  readonly #byKey = new Map<string, Answers>();
  readonly #indexes = new Map<string, LocalIndex>();

  constructor(calls: readonly RecordedCall[]) {
    for (const call of calls.toSorted((a, b) => (a.repeat ?? 0) - (b.repeat ?? 0))) {
      const key = keyOf(call);
      if (!this.#byKey.get(key)?.calls.push(call)) this.#byKey.set(key, { calls: [call], used: 0 });
    }
  }

  /** `asked` has the placeholders of `values`. The last answer is given again when all have been used. */
  next(asked: RecordedRequest, values: LocalValues): RecordedCall | undefined {
    const key = keyOf(asked);
    const found = this.#byKey.get(key) ?? this.#findLocally(key, values.restore(asked), values);
    return found?.calls[Math.min(found.used++, found.calls.length - 1)];
  }

  /** This machine may have a placeholder for a value that the recording has in full, or no value for a placeholder. */
  #findLocally(key: string, asked: RecordedRequest, values: LocalValues): Answers | undefined {
    const { identity } = values;
    const index = this.#indexes.get(identity) ?? this.#indexFor(values);
    this.#indexes.set(identity, index);
    return index.byKey.get(key) ?? index.withGaps.find(({ request }) => fits(request, asked))?.answers;
  }

  #indexFor(values: LocalValues): LocalIndex {
    const index: LocalIndex = { byKey: new Map(), withGaps: [] };
    for (const answers of this.#byKey.values()) {
      const { tenant, server, method, params } = answers.calls[0]!;
      const request = { tenant, server, method, params: values.restore(params) };
      index.byKey.set(keyOf({ ...request, params: values.hide(request.params) }), answers);
      if (GAP.test(keyOf(request))) index.withGaps.push({ request, answers });
    }
    return index;
  }
}

/** Whether two requests differ only where the recorded one has gaps. */
function fits(recorded: RecordedRequest, asked: RecordedRequest): boolean {
  return fieldsChanged(recorded, asked).every(({ before, after }) => {
    if (before === undefined || after === undefined) return false;
    const [first = '', ...rest] = canonicalJson(before).split(GAP);
    const last = rest.pop();
    const text = canonicalJson(after);
    if (last === undefined || !text.startsWith(first) || !text.endsWith(last)) return false;
    let end = first.length;
    const hasAll = rest.every((part) => (end = text.indexOf(part, end) + part.length) >= part.length);
    return hasAll && end <= text.length - last.length;
  });
}
