import { existsSync } from 'node:fs';
import { dirname, isAbsolute, parse } from 'node:path';
import { unescape } from 'node:querystring';
import { isRecord } from '../../support/json/json.js';
import { isCredential } from '../../support/secrets/secret-rules.js';
import { REDACTED } from '../../support/secrets/secrets.js';

/** A reference to a variable, an input or a file, with the `name=` or `Name: Bearer` that leads up to it. */
const REFERENCE =
  /(?:(?<![\w-])[\w-]+["']? *[=:] *["']?(?:[A-Za-z]+ )?)?(?:\$\{\{[^{}]*\}\}|\$\{(?![^{}]*:-[^}])[^{}]*\}|\{(?:env|file):[^{}]*\})|^\$(?:env:)?[A-Z_][A-Z\d_]*$/g;
/** A digest or a commit, which pins a version. */
const PIN = /@sha256:[\da-f]{64}|(?<=[#@])[\da-f]{7,40}$/g;
const SETTING = /^(|true|false|yes|no|on|off|none|oauth2?|basic|bearer|\d)$/i;
const MIN_VARIABLE_LENGTH = 8;

/** A path that exists or could be created. Folder names can look as random as a key. */
const isPath = (text: string): boolean =>
  existsSync(text) ||
  /^(\.\.?|~)\/[\w./-]+$/.test(text) ||
  (isAbsolute(text) && dirname(text) !== parse(text).root && existsSync(dirname(text)));

/** Whether a value of an entry holds a credential itself, and not only a reference to one. */
function holdsCredential(name: string, value: string): boolean {
  const literal = value.replace(REFERENCE, '').replace(PIN, '');
  if (SETTING.test(literal.trim()) || isPath(value)) return false;
  // The shell may have expanded a variable, whose name then shows that its value is a credential.
  const isVariable = ([variable, held = '']: [string, string | undefined]): boolean =>
    held.length >= MIN_VARIABLE_LENGTH && literal.includes(held) && isCredential(variable, '') && !isPath(held);
  if (Object.entries(process.env).some(isVariable)) return true;
  const url = /^[a-z][\w+.-]*:\/\//i.test(literal) ? URL.parse(literal) : null;
  if (!url) return isCredential(literal === value ? name : '', literal);
  const hasUserKey = url.username !== '' && /^(http|ws)s?:$/.test(url.protocol);
  // The name of a host is public, however random it looks.
  const rest = unescape(url.pathname + url.search + url.hash);
  return url.password !== '' || hasUserKey || isCredential(literal === value ? name : '', rest);
}

/** A copy of a config entry, or of a part of one, with `replace(place)` for each credential. */
function mapCredentials(value: unknown, replace: (place: string) => string, name = '', place = ''): unknown {
  if (typeof value === 'string') return holdsCredential(name, value) ? replace(place) : value;
  if (Array.isArray(value)) {
    return value.map((item: unknown, index) => {
      const flag = String(value[index - 1]);
      const isFlagsValue = /^--?(?!no-)[a-z][\w-]*$/i.test(flag) && !String(item).startsWith('-');
      return mapCredentials(item, replace, isFlagsValue ? flag : '', `${place}[${index}]`);
    });
  }
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, part]) => [
      key,
      mapCredentials(part, replace, key, place ? `${place}.${key}` : key),
    ]),
  );
}

/** The places in an entry that hold a credential, such as `headers.Authorization` or `args[2]`. */
export function credentialsIn(entry: object): string[] {
  const places: string[] = [];
  mapCredentials(entry, (place) => String(places.push(place)));
  return places;
}

export function withoutCredentials<Value>(value: Value): Value {
  return mapCredentials(value, () => REDACTED) as Value;
}
