/**
 * Runs in the engine before the program, and gives it `tools`, `console` and a `JSON` that keeps long integers.
 * Nothing depends on it for safety: only text crosses to `host`, whose functions enforce the limits.
 * In that text a bigint is a string of `marker` and its digits.
 */
export const PRELUDE = String.raw`(host, marker, names) => {
  'use strict';
  const { parse, stringify } = JSON;
  const isMarked = (value) => typeof value === 'string' && value.startsWith(marker);
  const mark = (value) => (typeof value === 'bigint' ? marker + value : value);
  const unmark = (value) => (isMarked(value) ? BigInt(value.slice(marker.length)) : value);
  const toDigits = (json) => (json?.includes(marker) ? json.replace(RegExp('"' + marker + '(-?\\d+)"', 'g'), '$1') : json);
  const decode = (json) => (json.includes(marker) ? parse(json, (_, value) => unmark(value)) : parse(json));

  JSON.parse = (text, reviver) => {
    if (!/\d{16}/.test(text)) return parse(text, reviver);
    parse(text);
    const marked = String(text).replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, (token) =>
      /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? '"' + marker + token + '"' : token,
    );
    return parse(marked, function (key, value) {
      return typeof reviver === 'function' ? reviver.call(this, key, unmark(value)) : unmark(value);
    });
  };
  JSON.stringify = (value, replacer, indent) => {
    if (Array.isArray(replacer)) return stringify(value, replacer, indent);
    const replace = function (key, part) {
      return mark(typeof replacer === 'function' ? replacer.call(this, key, part) : part);
    };
    return toDigits(stringify(value, replace, indent));
  };

  // Plain JSON would turn each of these into an empty object.
  const plain = (_, value) => {
    if (typeof value !== 'object') return mark(value);
    if (value instanceof Promise) throw new TypeError('A promise stands where its value should. Await it first.');
    if (value instanceof Error) return { name: value.name, message: value.message, ...value };
    if (value instanceof Map) return Object.fromEntries(value);
    return value instanceof Set ? [...value] : value;
  };
  const plainArgument = (key, value) => {
    if (Number.isSafeInteger(value) || !Number.isInteger(value) || Math.abs(value) >= 1e21) return plain(key, value);
    throw new RangeError('The number ' + value + ' in "' + key + '" may have been rounded. Use a BigInt.');
  };
  const show = (value) => {
    if (typeof value !== 'object' || value instanceof Error || value instanceof RegExp) return String(value);
    try {
      return toDigits(stringify(value, plain));
    } catch {
      return Object.prototype.toString.call(value);
    }
  };
  const log = (...values) => host.log(stringify(values.map(show).join(' ')));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };

  const pending = new Map();
  const callIds = new WeakMap();
  const call = (server, tool, args = {}) => {
    // Made now, while the stack has the program's line.
    const error = Object.assign(new Error(), { name: 'ToolError', server, tool });
    return new Promise((resolve, reject) => {
      pending.set(host.call(stringify({ server, tool, args }, plainArgument), error.stack), { resolve, reject, error });
    });
  };
  // Any name can be called: a server may not have listed its tools yet, and the host words the better error.
  const openEnded = (known, make) =>
    new Proxy(Object.setPrototypeOf(Object.fromEntries(known), null), {
      get: (target, name) =>
        target[name] ?? (typeof name === 'symbol' || name === 'then' || name === 'toJSON' ? undefined : make(name)),
    });
  const toolsOf = (server, known = []) => {
    const make = (tool) => (args) => call(server, tool, args);
    return openEnded(known.map((tool) => [tool, make(tool)]), make);
  };
  globalThis.tools = openEnded(parse(names).map(([server, known]) => [server, toolsOf(server, known)]), toolsOf);

  return {
    async run(program) {
      try {
        host.returned(stringify({ value: await program() }, plain));
      } catch (error) {
        host.threw(stringify({ message: show(error), stack: String(error?.stack), callId: callIds.get(error) }));
      }
    },
    settle(json) {
      const { id, value, error: fields } = decode(json);
      const { resolve, reject, error } = pending.get(id);
      pending.delete(id);
      if (!fields) return resolve(value);
      callIds.set(error, id);
      reject(Object.assign(error, fields));
    },
  };
}`;
