const scopesIn = (text: string | undefined): string[] => text?.split(/\s+/).filter(Boolean) ?? [];

export function unionOf(...lists: (string | undefined)[]): string | undefined {
  return [...new Set(lists.flatMap(scopesIn))].join(' ') || undefined;
}

export const OFFLINE_ACCESS = 'offline_access';

/** The scopes that give access to something. `offline_access` only asks for a refresh token. */
export function accessScopes(scope: string | undefined): string | undefined {
  return unionOf(...scopesIn(scope).filter((name) => name !== OFFLINE_ACCESS));
}

export function includesScopes(held: string | undefined, needed: string | undefined): boolean {
  const scopes = new Set(scopesIn(held));
  return scopesIn(needed).every((scope) => scopes.has(scope));
}
