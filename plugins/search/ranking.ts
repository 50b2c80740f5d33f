import type { RegisteredTool, SearchResult } from '../../src/plugin/index.js';

/** The highest score of a tool that the query does not mention by name. */
export const BEST_UNNAMED_SCORE = 0.99;

export interface Matches {
  /** For each name in the query, the tools that have it. The spelling that was typed comes first. */
  readonly named: readonly (readonly RegisteredTool[])[];
  /** `undefined` where a slot is free, or its tool is outside the search. */
  readonly tools: readonly (RegisteredTool | undefined)[];
  /** By the index in `tools`. 0 is no match. */
  readonly strengths: Float64Array;
}

/** The tools that the query names, then the best others. Ties are broken by name, so indexing order has no effect. */
export function rank(
  { named, tools, strengths }: Matches,
  limit: number,
  scoreOf: (strength: number) => number,
): SearchResult[] {
  // Round-robin over the names, so that one name's tools on many servers do not push out another name.
  const inTurns = named.flatMap((twins) => twins.map((tool, turn) => ({ tool, turn }))).sort((a, b) => a.turn - b.turn);
  const first = new Set(inTurns.map(({ tool }) => tool));

  // Sorting every match would cost more than scoring it, so the list is pruned whenever it doubles.
  let best: { tool: RegisteredTool; strength: number }[] = [];
  let least = Number.MIN_VALUE;
  const prune = (): void => {
    best = best.sort((a, b) => b.strength - a.strength || (a.tool.name < b.tool.name ? -1 : 1)).slice(0, limit);
    least = best[limit - 1]?.strength ?? least;
  };
  for (let slot = 0; slot < strengths.length; slot++) {
    const strength = strengths[slot]!;
    const tool = strength >= least && tools[slot];
    if (tool && !first.has(tool) && best.push({ tool, strength }) > 2 * limit) prune();
  }
  prune();
  const rest = best.map(({ tool, strength }) => ({ tool, score: scoreOf(strength) }));
  return [...[...first].map((tool) => ({ tool, score: 1 })), ...rest].slice(0, limit);
}
