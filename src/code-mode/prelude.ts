import { LOCALE_PRELUDE } from './locale.js';
import { FORGOTTEN_AWAIT_PRELUDE } from './promises.js';
import { REJECTIONS_PRELUDE } from './rejections.js';
import { TOOLS_PRELUDE } from './tools-global.js';

/**
 * Source code that runs in QuickJS before the program, and defines `tools`, `console` and a `JSON` that keeps long
 * integers. Safety does not depend on it: only text is passed to `host`, whose functions enforce the limits. In that
 * text a bigint is a string of `marker` and its digits, and so are `NaN`, the infinities and `undefined`.
 */
export const PRELUDE = String.raw`(host, marker, names) => {
  'use strict';
  (${LOCALE_PRELUDE})(host);
  const promises = (${FORGOTTEN_AWAIT_PRELUDE})();
  const { unhandled, detached, ignored, trackCall } = (${REJECTIONS_PRELUDE})(promises);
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
      const replaced = typeof replacer === 'function' ? replacer.call(this, key, part) : part;
      return replaced instanceof Promise ? promises.refuse() : mark(replaced);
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
      if (value instanceof Promise) return lacks('a promise. Await it first');
      if (value instanceof Error) return { name: value.name, message: value.message, ...value };
      if (value instanceof Set) return [...value];
      if (!(value instanceof Map)) return DATA_KINDS.includes(kindOf(value)) ? value : lacks('a ' + kindOf(value));
      const isName = (name) => typeof name !== 'symbol' && Object(name) !== name;
      const members = [...value.keys()].every(isName) ? Object.fromEntries(value) : {};
      return Object.keys(members).length === value.size ? members : lacks('a Map whose keys are not distinct texts');
    };
  const refuse = (what, where, value) => {
    if (value instanceof Promise) promises.refuse();
    throw new TypeError('The value ' + where + ' is ' + what + ', which JSON cannot carry.');
  };
  const NAMED_VALUES = ['NaN', 'Infinity', '-Infinity', 'undefined'];
  const keepingNamed = (otherwise) =>
    replacer((what, where, value) => (NAMED_VALUES.includes(what) ? marker + what : otherwise(what, where, value)));
  const plainValue = keepingNamed(refuse);
  const plainLog = keepingNamed((what, _, value) => (value instanceof RegExp ? String(value) : '[' + what + ']'));
  const plainData = replacer(refuse);
  const plainArgument = function (key, value) {
    // An argument that was read from a promise would be left out, which can widen what the call does.
    if (value === undefined && promises.misread()) throw promises.misread();
    const isExact = Number.isSafeInteger(value) || !Number.isInteger(value) || Math.abs(value) >= 1e21;
    if (isExact) return plainData.call(this, key, value);
    throw new RangeError('The number ' + value + ' in "' + key + '" may have been rounded. Use a BigInt.');
  };
  const show = (value) => {
    const isData = typeof value === 'object' || (typeof value === 'function' && value.toJSON);
    if (!isData || value instanceof Error || value instanceof RegExp) return String(value);
    try {
      return toDigits(stringify(value, plainLog));
    } catch {
      return Object.prototype.toString.call(value);
    }
  };
  let hasLogged = false;
  const log = (...values) => {
    hasLogged = true;
    host.log(stringify(values.map(show).join(' ')));
  };
  globalThis.console = { log, info: log, warn: log, error: log, debug: log, dir: log, table: log };

  const pending = new Map();
  const callIds = new WeakMap();
  const call = (server, tool, args = {}) => {
    // Created before the call, while the stack trace still has the program's line.
    const error = Object.assign(new Error(), { name: 'ToolError', server, tool });
    const promise = new Promise((resolve, reject) => {
      pending.set(host.call(stringify({ server, tool, args }, plainArgument), error.stack), { resolve, reject, error });
    });
    return trackCall(promise, [server.slice(0, 200), tool.slice(0, 200)]);
  };
  (${TOOLS_PRELUDE})(parse(names), call, host.advice);

  const fromNodes = (nodes) => {
    for (const [parent, key, value] of nodes.slice(1)) {
      Object.defineProperty(nodes[parent][2], key, { value, writable: true, enumerable: true, configurable: true });
    }
    return nodes[0][2];
  };
  const report = (error, rejections) => {
    const text = show(error);
    const message = promises.misread() && !text.includes(promises.ADVICE) ? text + ' ' + promises.ADVICE : text;
    const stack = error instanceof Promise ? '' : String(error?.stack);
    host.threw(stringify({ message, stack, callId: callIds.get(error), rejections }));
  };
  const serialize = (value) => {
    if (typeof value !== 'function' || value.toJSON) return stringify({ value }, plainValue);
    throw new TypeError('It gave a function, which was never called. Call it, and return its result.');
  };
  const serializeOrNothing = (value) => {
    try {
      return serialize(value);
    } catch {}
  };
  // Errors of calls that failed after the program returned a value. The host has already logged them.
  const logged = new Set();
  let hasReturned = false;
  let hasGivenOutput = false;
  let isEarly = false;
  let hasValueChanged = () => false;

  return {
    async run(program, hasImplicitValue) {
      try {
        let value = await program();
        // As from a last statement of the form list.map(async …).
        const isWork = hasImplicitValue && Array.isArray(value) && value.some((item) => item instanceof Promise);
        if (isWork) value = await Promise.all(value);
        const json = hasImplicitValue ? serializeOrNothing(value) : serialize(value);
        hasReturned = host.returned(json ?? '{}') === 1;
        hasGivenOutput = hasReturned || hasLogged;
        if (hasReturned && detached.size > 0) hasValueChanged = () => serializeOrNothing(value) !== json;
      } catch (error) {
        report(error);
      }
    },
    settle(json) {
      // No microtask is left by now, so work that is still unfinished waits for a call.
      isEarly ||= hasGivenOutput && detached.size > 0;
      const message = decode(json);
      const { id, value, error: fields } = message.nodes ? fromNodes(message.nodes) : message;
      const { resolve, reject, error } = pending.get(id);
      pending.delete(id);
      if (!fields) return resolve(value);
      callIds.set(error, id);
      if (hasReturned) logged.add(error);
      Object.assign(error, fields);
      const isMisspelt = fields.code === 'TOOL_NOT_FOUND' || fields.code === 'NOT_FOUND';
      if (isMisspelt) error.message = (error.message + ' ' + host.spelling(error.server + '.' + error.tool)).trim();
      reject(error);
    },
    finish() {
      const reasons = [...unhandled.values()].filter((reason) => !logged.has(reason));
      if (reasons.length > 0) return report(reasons[0], reasons.length);
      if (promises.misread()) return report(promises.misread());
      const isStuck = detached.size > 0;
      host.finished(stringify({ hasValueChanged: hasValueChanged(), isEarly, isStuck, ignored: [...ignored] }));
    },
  };
}`;
