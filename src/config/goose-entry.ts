import type { EntryFields } from './fields.js';
import { unset } from './placeholders.js';
import { member } from './sections.js';

/** Kinds of extension that run inside goose, and are no servers of their own. */
const BUILT_IN_KINDS = ['builtin', 'platform', 'frontend'];
const VARIABLE = /\$(?:\{\s*([A-Za-z_]\w*)\s*\}|([A-Za-z_]\w*))/g;

export const isBuiltIntoGoose = (entry: unknown): boolean => BUILT_IN_KINDS.includes(member(entry, 'type') as string);

/** One of goose's extensions, with the fields of the other hosts. */
export function fromGoose(entry: EntryFields): EntryFields {
  if (entry.raw('type') === 'inline_python') entry.fail('type', 'asks for code that only goose can run');
  const written = entry.map('envs', 'env') ?? {};
  const secrets = (entry.list('env_keys') ?? [])
    .filter((name) => !Object.hasOwn(written, name))
    .map((name) => {
      const value = entry.variable(name) ?? entry.variable(name.toUpperCase());
      return [name, value ?? entry.fail('env_keys', `${unset(name)}. goose's keyring is not read`)];
    });
  const variables: Record<string, string> = { ...written, ...Object.fromEntries(secrets) };
  // The values are final, so they are passed on as references, which are expanded only once. Their
  // names are private, so that a `${NAME}` in an argument is left to the server and stays off its command line.
  const reference = (name: string): string => `\${env:goose.${name}}`;
  const withReferences = (text: unknown): unknown =>
    typeof text === 'string'
      ? text.replace(VARIABLE, (found, braced?: string, bare: string = braced ?? '') =>
          Object.hasOwn(variables, bare) ? reference(bare) : found,
        )
      : text;
  const headers = entry.object('headers');
  const names = Object.keys(variables).filter((name) => variables[name] !== undefined);
  const defined = Object.fromEntries(names.map((name) => [`goose.${name}`, variables[name] ?? '']));
  return entry.defining(defined).with({
    command: entry.raw('cmd'),
    url: withReferences(entry.raw('uri') ?? entry.raw('url')),
    env: names.length > 0 ? Object.fromEntries(names.map((name) => [name, reference(name)])) : undefined,
    headers: headers && Object.fromEntries(headers.names.map((name) => [name, withReferences(headers.raw(name))])),
  });
}
