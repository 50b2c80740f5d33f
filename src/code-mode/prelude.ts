import { LOCALE_PRELUDE } from './locale.js';
import { REJECTIONS_PRELUDE } from './rejections.js';

/**
 * Source code that runs in QuickJS before the program, and defines `tools`, `console` and a `JSON` that keeps long
 * integers. Safety does not depend on it: only text is passed to `host`, whose functions enforce the limits. In that
 * text a bigint is a string of `marker` and its digits, and so are `NaN`, the infinities and `undefined`.
 */
export const PRELUDE = String.raw`(host, marker, names) => {
  'use strict';
  (${LOCALE_PRELUDE})(host);
  const unhandled = (${REJECTIONS_PRELUDE})();
  const { parse, stringify } = JSON;
  const isMarked = (value) => typeof value === 'string' && value.startsWith(marker);
  const mark = (value) => (typeof value === 'bigint' ? marker + value : value);
  const unmark = (value) => (isMarked(value) ? BigInt(value.slice(marker.length)) : value);
  const toDigits = (json) => (json?.includes(marker) ? json.replace(RegExp('"' + marker + '(-?\\w+)"', 'g'), '$1') : json);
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

  const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);
  const DATA_KINDS = ['Object', 'Array', 'String', 'Boolean'];
  // A JSON replacer that changes no value silently. It calls "lacking" for each value that JSON cannot represent.
  const replacer = (lacking) =>
    function (key, value) {
      const isItem = Array.isArray(this);
      const lacks = (what) => lacking(what, isItem ? 'at index ' + key + ' of a list' : 'in "' + key + '"', value);
      if (value === undefined) return isItem ? lacks('undefined') : value;
      if (typeof value === 'number') return Number.isFinite(value) ? value : lacks(String(value));
      if (typeof value === 'function' || typeof value === 'symbol') return lacks('a ' + typeof value);
      if (value === null) return this[key] instanceof Date ? lacks('an invalid Date') : value;
      if (typeof value !== 'object') return mark(value);
      if (value instanceof Promise) throw new TypeError('A promise stands where its value should. Await it first.');
      if (value instanceof Error) return { name: value.name, message: value.message, ...value };
      if (value instanceof Set) return [...value];
      if (!(value instanceof Map)) return DATA_KINDS.includes(kindOf(value)) ? value : lacks('a ' + kindOf(value));
      const isName = (name) => typeof name !== 'symbol' && Object(name) !== name;
      const members = [...value.keys()].every(isName) ? Object.fromEntries(value) : {};
      return Object.keys(members).length === value.size ? members : lacks('a Map whose keys are not distinct texts');
    };
  const refuse = (what, where) => {
    throw new TypeError('The value ' + where + ' is ' + what + ', which JSON cannot carry.');
  };
  const NAMED_VALUES = ['NaN', 'Infinity', '-Infinity', 'undefined'];
  const keepingNamed = (otherwise) =>
    replacer((what, where, value) => (NAMED_VALUES.includes(what) ? marker + what : otherwise(what, where, value)));
  const plainValue = keepingNamed(refuse);
  const plainLog = keepingNamed((what, _, value) => (value instanceof RegExp ? String(value) : '[' + what + ']'));
  const plainData = replacer(refuse);
  const plainArgument = function (key, value) {
    const isExact = Number.isSafeInteger(value) || !Number.isInteger(value) || Math.abs(value) >= 1e21;
    if (isExact) return plainData.call(this, key, value);
    throw new RangeError('The number ' + value + ' in "' + key + '" may have been rounded. Use a BigInt.');
  };
  const show = (value) => {
    if (typeof value !== 'object' || value instanceof Error || value instanceof RegExp) return String(value);
    try {
      return toDigits(stringify(value, plainLog));
    } catch {
      return Object.prototype.toString.call(value);
    }
  };
  const log = (...values) => host.log(stringify(values.map(show).join(' ')));
  globalThis.console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };

  const pending = new Map();
  const callIds = new WeakMap();
  const call = (server, tool, args = {}) => {
    // Created before the call, while the stack trace still has the program's line.
    const error = Object.assign(new Error(), { name: 'ToolError', server, tool });
    return new Promise((resolve, reject) => {
      pending.set(host.call(stringify({ server, tool, args }, plainArgument), error.stack), { resolve, reject, error });
    });
  };
  // Any name is callable, because a server may not have listed its tools yet, and the host gives a better error.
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

  const fromNodes = (nodes) => {
    for (const [parent, key, value] of nodes.slice(1)) {
      Object.defineProperty(nodes[parent][2], key, { value, writable: true, enumerable: true, configurable: true });
    }
    return nodes[0][2];
  };
  const report = (error, rejections) =>
    host.threw(stringify({ message: show(error), stack: String(error?.stack), callId: callIds.get(error), rejections }));
  // Errors of calls that failed after the program returned. The host has already logged them.
  const logged = new Set();
  let hasReturned = false;

  return {
    async run(program) {
      try {
        host.returned(stringify({ value: await program() }, plainValue));
        hasReturned = true;
      } catch (error) {
        report(error);
      }
    },
    settle(json) {
      const message = decode(json);
      const { id, value, error: fields } = message.nodes ? fromNodes(message.nodes) : message;
      const { resolve, reject, error } = pending.get(id);
      pending.delete(id);
      if (!fields) return resolve(value);
      callIds.set(error, id);
      if (hasReturned) logged.add(error);
      reject(Object.assign(error, fields));
    },
    finish() {
      const reasons = [...unhandled.values()].filter((reason) => !logged.has(reason));
      if (reasons.length > 0) report(reasons[0], reasons.length);
    },
  };
}`;
