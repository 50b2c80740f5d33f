import type { ServerConfig } from '../../contracts/config.js';
import { withHome } from '../../support/process/paths.js';
import { matchesAny } from '../../support/text/glob.js';
import { member } from '../sections.js';
import { offIf, type Switch, textsIn } from './switch.js';

// The allow and deny lists of Claude Code, Copilot CLI and VS Code, whose items have a `serverName`, a `serverCommand`
// or a `serverUrl`.

export function denyList(file: string, list: unknown): Switch {
  const items = Array.isArray(list) ? list : [];
  return offIf(file, (server, config) => items.some((item) => matches(item, server, config)));
}

/** With `isAddressNeeded`, a name is not enough if the list has any address of the server's kind (command or URL). */
export function allowList(file: string, items: unknown, isAddressNeeded = false): Switch {
  if (!Array.isArray(items)) return () => undefined;
  const withKey = (key: string): unknown[] => items.filter((item) => member(item, key) !== undefined);
  const [commands, urls] = [withKey('serverCommand'), withKey('serverUrl')];
  return offIf(file, (server, config) => {
    if (!config && commands.length + urls.length > 0) return false;
    const addresses = member(config, 'url') === undefined ? commands : urls;
    return !(isAddressNeeded && addresses.length > 0 ? addresses : items).some((item) => matches(item, server, config));
  });
}

function matches(item: unknown, server: string, config: ServerConfig | undefined): boolean {
  if (item === server || member(item, 'serverName') === server) return true;
  const [pattern, url] = [member(item, 'serverUrl'), member(config, 'url')];
  if (typeof pattern === 'string') return typeof url === 'string' && matchesUrl(expanded(pattern), url);
  const listed = textsIn(member(item, 'serverCommand')).map(expanded).map(withHome);
  const words = [...textsIn(member(config, 'command')), ...textsIn(member(config, 'args'))];
  return listed.length > 0 && JSON.stringify(listed) === JSON.stringify(words);
}

function expanded(text: string): string {
  return text.replace(
    /\$\{(\w+)(?::-([^}]*))?\}/g,
    (written, name: string, fallback?: string) => process.env[name] || (fallback ?? written),
  );
}

/** The origin and the path are matched separately, so that a `*` in the origin cannot match part of the path. */
function matchesUrl(pattern: string, given: string): boolean {
  const [, site = '', path = ''] = /^((?:[^/]*:\/\/)?[^/]*)(.*)$/s.exec(pattern) ?? [];
  const url = URL.parse(given);
  if (!url) return false;
  const origin = `${url.protocol}//${url.hostname.replace(/\.$/, '')}`;
  const spellings = url.port
    ? [`${origin}:${url.port}`]
    : [origin, `${origin}:${/^(https|wss):/.test(url.protocol) ? 443 : 80}`];
  return (
    spellings.some((one) => matchesAny(one, [site.toLowerCase()])) &&
    matchesAny(url.pathname + url.search, [path || '*'])
  );
}
