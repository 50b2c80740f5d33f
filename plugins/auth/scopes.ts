const scopesIn = (text: string | undefined): string[] => text?.split(/\s+/).filter(Boolean) ?? [];

export function unionOf(...lists: (string | undefined)[]): string | undefined {
  return [...new Set(lists.flatMap(scopesIn))].join(' ') || undefined;
}

export function includesScopes(held: string | undefined, needed: string | undefined): boolean {
  const scopes = new Set(scopesIn(held));
  return scopesIn(needed).every((scope) => scopes.has(scope));
}
