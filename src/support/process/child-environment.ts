import { resolve } from 'node:path';
import type { StdioConfig } from '../../contracts/config.js';
import { platform } from '../platform/index.js';

/** Programs read these in upper or lower case, and differ in which they prefer. */
const PROXIES = ['HTTP_PROXY', 'HTTPS_PROXY', 'ALL_PROXY', 'NO_PROXY'];
/** The certificate authorities of Node, OpenSSL, Python's requests, curl, pip, git and Deno. */
const CA_FILES =
  'NODE_EXTRA_CA_CERTS SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO DENO_CERT'.split(' ');
const NETWORK_SETTINGS = ['SSL_CERT_DIR', 'NODE_USE_ENV_PROXY', 'NODE_USE_SYSTEM_CA', 'UV_NATIVE_TLS'];
/** Where X11, Wayland and the session bus are. `XAUTHORITY` is the path of the cookie's file, and not the cookie. */
const DESKTOP =
  'DISPLAY XAUTHORITY WAYLAND_DISPLAY XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS XDG_SESSION_TYPE XDG_CURRENT_DESKTOP'.split(
    ' ',
  );

const INHERITED = [
  ...platform.basicVariables,
  ...PROXIES.flatMap((name) => [name.toLowerCase(), name]),
  ...CA_FILES,
  ...NETWORK_SETTINGS,
  ...DESKTOP,
];
const isProxy = (name: string): boolean => PROXIES.includes(name.toUpperCase());

/**
 * The environment for a child process: the few variables that it inherits from the host, overridden by `given`.
 * `secrets` has the credentials in its proxy variables, which the child may print. A `tenant` is not the person at the
 * host's screen, so its child is not told where that is.
 */
export function childEnvironment(
  given: StdioConfig['env'] = {},
  tenant?: string,
): { env: NodeJS.ProcessEnv; secrets: string[] } {
  const givenProxies = new Set(Object.keys(given).flatMap((name) => (isProxy(name) ? [name.toUpperCase()] : [])));
  // A worker thread's `process.env` tells upper from lower case on every system.
  const hosts = new Map(Object.entries(process.env).map(([name, value]) => [platform.variableKey(name), value]));
  const inherited = INHERITED.filter((name) => !givenProxies.has(name.toUpperCase()))
    .filter((name) => tenant === undefined || !DESKTOP.includes(name))
    .map((name) => {
      const value = hosts.get(platform.variableKey(name));
      // The child may run in another folder.
      return [name, value && CA_FILES.includes(name) ? resolve(value) : value] as const;
    });
  // Where `Path` and `PATH` are one variable, the later value is kept, under the name that is inherited.
  const names = new Map([...Object.keys(given), ...INHERITED].map((name) => [platform.variableKey(name), name]));
  const all = [...Object.entries(platform.addedVariables), ...inherited, ...Object.entries(given)];
  // Node leaves out a variable that is undefined.
  const env: NodeJS.ProcessEnv = Object.fromEntries(
    all.map(([name, value]) => [names.get(platform.variableKey(name)) ?? name, value]),
  );
  return { env, secrets: Object.entries(env).flatMap(([name, value]) => (isProxy(name) ? secretsOf(value) : [])) };
}

/** A proxy's URL and its credentials, if it has any. */
function secretsOf(proxy: string | undefined): string[] {
  if (!proxy?.includes('@')) return [];
  const url = proxy.includes('://') ? proxy : `http://${proxy}`;
  // Not parsed as a URL, since a password with an unescaped `#` or `/` would fail that and still be secret.
  return [url, url.slice(url.indexOf('://') + 3, url.lastIndexOf('@'))];
}
