// QuickJS has no locale data, and computes local times differently from Node. Both are delegated to Node.

/** A value as it is passed between QuickJS and Node. Numbers are sent as text, since JSON has no `NaN` or `-0`. */
type TaggedValue = string | [type: 'number' | 'bigint' | 'date', text: string] | [type: 'json', value?: unknown];
type Methods = Record<string, (...args: unknown[]) => unknown>;

const INTL = Intl as unknown as Record<string, { new (...args: unknown[]): Methods; prototype: object }>;

const methodsOf = (prototype: object, pattern: RegExp): string[] =>
  Object.getOwnPropertyNames(prototype).filter((name) => name !== 'constructor' && pattern.test(name));

const BUILT_INS = {
  String: methodsOf(String.prototype, /locale/i),
  Number: ['toLocaleString'],
  BigInt: ['toLocaleString'],
  Date: methodsOf(Date.prototype, /^[gs]et(?!UTC|Time$)|^to(Locale)?(Date|Time)?String$/),
};
const FORMATTERS = Object.fromEntries(
  'Collator DateTimeFormat DisplayNames ListFormat NumberFormat PluralRules RelativeTimeFormat'
    .split(' ')
    .map((name) => [name, methodsOf(INTL[name]!.prototype, /./)]),
);
const MAX_KEPT_TIMES = 20_000;

/** Source code that runs in QuickJS. Its `host.locale` is `callLocale`. */
export const LOCALE_PRELUDE = String.raw`(host) => {
  const { parse, stringify } = JSON;
  const NativeDate = Date;
  const { getTime, setTime } = Date.prototype;
  const tag = (value) => {
    if (typeof value === 'string') return value;
    if (typeof value === 'number') return ['number', Object.is(value, -0) ? '-0' : String(value)];
    if (typeof value === 'bigint') return ['bigint', String(value)];
    if (value instanceof NativeDate) return ['date', String(getTime.call(value))];
    return value === undefined ? ['json'] : ['json', value instanceof Set ? [...value] : value];
  };
  const ask = (operation, ...values) => {
    const answer = host.locale(stringify([operation, ...values.map(tag)]));
    if (typeof answer === 'number') return answer;
    const { value, error, message } = parse(answer);
    if (error) throw new (error === 'RangeError' ? RangeError : TypeError)(message);
    return value;
  };
  const define = (owner, name, value) => Object.defineProperty(owner, name, { value, writable: true, configurable: true });

  // A call to Node is slow, so QuickJS handles two common cases in which it agrees with Node: UTC text, and dates from
  // 1980 to 2037, when every zone's offset is whole minutes and QuickJS takes it from Node.
  const hasPlainOffset = (date) => getTime.call(date) > 3.2e11 && getTime.call(date) < 2.1e12;
  const UTC_TEXT = /^[12]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])(T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{3})?Z)?$/;
  const parseDate = Date.parse;
  // A cache, since a sort parses each text many times.
  const times = new Map();
  const timeOf = (...args) => {
    if (args.length > 1) return ask('Date', ...args);
    const [text] = args;
    if (UTC_TEXT.test(text)) return parseDate(text);
    if (times.size === ${MAX_KEPT_TIMES}) times.clear();
    if (!times.has(text)) times.set(text, ask('Date', text));
    return times.get(text);
  };

  for (const [owner, names] of Object.entries(${JSON.stringify(BUILT_INS)})) {
    const { prototype } = globalThis[owner];
    const unbox = owner === 'Date' ? (date) => date : (value) => prototype.valueOf.call(value);
    for (const name of names) {
      const native = prototype[name];
      const isGetter = name.startsWith('get');
      define(prototype, name, function (...args) {
        if (isGetter && hasPlainOffset(this)) return native.call(this);
        const result = ask(owner + '.' + name, unbox(this), ...args);
        return name.startsWith('set') ? setTime.call(this, result) : result;
      });
    }
  }
  for (const prototype of [Array.prototype, Object.getPrototypeOf(Int8Array.prototype)]) {
    define(prototype, 'toLocaleString', function (...args) {
      return Array.from(this, (item) => item?.toLocaleString(...args) ?? '').join();
    });
  }

  define(Date, 'parse', (text) => timeOf(String(text)));
  globalThis.Date = Date.prototype.constructor = new Proxy(NativeDate, {
    apply: () => new NativeDate().toString(),
    construct(target, args, newTarget) {
      const isLocal = args.length > 1 || typeof args[0] === 'string';
      return Reflect.construct(target, isLocal ? [timeOf(...args)] : args, newTarget);
    },
  });

  globalThis.Intl = {};
  for (const [owner, names] of Object.entries(${JSON.stringify(FORMATTERS)})) {
    Intl[owner] = function (locales, options) {
      const settings = stringify([tag(locales), tag(options)]);
      const formatter = Object.create(Intl[owner].prototype);
      for (const name of names) define(formatter, name, (...args) => ask(owner + '.' + name, settings, ...args.slice(0, 2)));
      // Throws now if the settings are wrong.
      formatter.resolvedOptions();
      return formatter;
    };
  }
}`;

/** Making a formatter takes far longer than using one. */
const MAX_KEPT_FORMATTERS = 32;
const MAX_KEPT_SETTINGS_CHARS = 1000;
const formatters = new Map<string, Methods>();

function formatterFor(name: string, settings: string): Methods {
  const key = name + settings;
  const formatter = formatters.get(key) ?? new INTL[name]!(...(JSON.parse(settings) as TaggedValue[]).map(untag));
  if (formatters.size > MAX_KEPT_FORMATTERS) formatters.clear();
  if (settings.length <= MAX_KEPT_SETTINGS_CHARS) formatters.set(key, formatter);
  return formatter;
}

/** The only operations that a program can ask Node to run. */
const OPERATIONS = new Map<string, (...values: unknown[]) => unknown>([
  ['Date', (...args) => (Reflect.construct(Date, args) as Date).getTime()],
]);
for (const [owner, names] of Object.entries(BUILT_INS)) {
  const methods = globalThis[owner as keyof typeof BUILT_INS].prototype as unknown as Methods;
  for (const name of names) OPERATIONS.set(`${owner}.${name}`, (self, ...args) => methods[name]!.apply(self, args));
}
for (const [owner, names] of Object.entries(FORMATTERS)) {
  for (const name of names) {
    OPERATIONS.set(`${owner}.${name}`, (settings, ...args) => formatterFor(owner, String(settings))[name]!(...args));
  }
}

function untag(tagged: TaggedValue): unknown {
  if (typeof tagged === 'string') return tagged;
  const [type, value] = tagged;
  if (type === 'json') return value;
  if (type === 'bigint') return BigInt(value);
  return type === 'date' ? new Date(Number(value)) : Number(value);
}

export function callLocale(json: string): number | string {
  try {
    const [operation, ...values] = JSON.parse(json) as [string, ...TaggedValue[]];
    const value = OPERATIONS.get(operation)?.(...values.map(untag));
    return typeof value === 'number' ? value : JSON.stringify({ value });
  } catch (error) {
    const { name, message } = error as Error;
    return JSON.stringify({ error: name, message });
  }
}
