import { homedir } from 'node:os';
import { dirname, isAbsolute, resolve } from 'node:path';
import { unescape } from 'node:querystring';
import { pathToFileURL } from 'node:url';
import { isRecord, isString } from '../json/json.js';
import { isScriptName, withHome } from '../process/paths.js';
import { realPathOf } from '../process/real-paths.js';
import type { NamedValue } from '../secrets/secrets.js';

const LOOPBACK = /^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/;
/** What comes before the path in a URL that has no host, such as `file:///data` or `sqlite:////data/shop.db`. */
const LOCAL_URL = /^[\w+]+:\/{2,3}(?=\/)/;
const DRIVE = /^\/?[a-z]:/i;

/** The paths that a server can know from its config, by where it has them. A server on another host knows none. */
export function pathsOf({ url, script, command, args, env, cwd }: Readonly<Record<string, unknown>>): NamedValue[] {
  const address = URL.parse(String(url ?? script));
  if (address?.hostname && !LOOPBACK.test(address.hostname)) return [];
  const folder = resolve(isString(cwd) ? withHome(cwd) : '.');
  const words = Array.isArray(args) ? args.map(String) : [];
  const given: (readonly [string, unknown])[] = [
    ...words.map((word, index): NamedValue => [`args.${index}`, word.replace(/^-[\w-]+=/, '')]),
    ...Object.entries(isRecord(env) ? env : {}),
    ['script', script],
    ['command', command],
  ];
  const named = given.flatMap(([name, value]): NamedValue[] => {
    if (!isString(value)) return [];
    const path = LOCAL_URL.test(value) ? unescape(value.replace(LOCAL_URL, '')) : withHome(value);
    // Any other relative path is inside the working folder, and is written with that folder's placeholder.
    return isAbsolute(path) || /^\.\.([\\/]|$)/.test(path) ? [[name, resolve(folder, path)]] : [];
  });
  const program = [script, ...words].filter(isString).find(isScriptName);
  const implied: NamedValue[] = [
    ['cwd', folder],
    ['script folder', program ? dirname(resolve(folder, program)) : folder],
    ['host cwd', process.cwd()],
    ['home', homedir()],
  ];
  // Descriptions use `/tmp` for their examples.
  return [...named, ...implied.filter(([, path]) => path !== '/tmp')].filter(([, path]) => dirname(path) !== path);
}

/** On Windows, a path may have either slash and either case of drive letter, and doubles its backslashes in JSON. */
export const spellingsOfPath = (path: string): string[] =>
  [path, realPathOf(path)]
    .flatMap((one) => [one, one.replaceAll('\\', '/'), pathToFileURL(one).pathname, inJson(one)])
    .flatMap((one) => [
      one,
      one.replace(DRIVE, (drive) => drive.toLowerCase()),
      one.replace(DRIVE, (drive) => drive.toUpperCase()),
    ]);

export const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);

/** The separator that a spelling of a path uses. The first two characters may be those of a network path. */
export const separatorIn = (spelling: string): string => /\\+|\//.exec(spelling.replace(/^\\+/, ''))?.[0] ?? '/';
