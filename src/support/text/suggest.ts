import { distance as editDistance } from 'fastest-levenshtein';
import { quoted } from './text.js';

const MAX_SUGGESTIONS = 3;
/** Only this much of a name is compared, to bound the cost of a server's long names. */
const COMPARED_LENGTH = 80;
/** Each comparison takes some microseconds, and a server may list tens of thousands of names. */
const MAX_CANDIDATES = 3000;

/** " Did you mean …?" with the candidates nearest to a mistyped name, or an empty string. */
export function suggestionFor(name: string, candidates: Iterable<string>): string {
  const typed = simplified(name);
  // Swapping two neighbours is two edits.
  const tolerance = Math.max(typed.length < 4 ? 1 : 2, Math.floor(typed.length / 3));
  const nearest = [...candidates]
    .slice(0, MAX_CANDIDATES)
    .map((candidate) => ({ candidate, distance: distanceWithin(typed, simplified(candidate), tolerance) }))
    .filter(({ distance }) => distance <= tolerance)
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MAX_SUGGESTIONS);
  return nearest.length === 0 ? '' : ` Did you mean ${nearest.map(({ candidate }) => quoted(candidate)).join(' or ')}?`;
}

/** The candidate that `name` almost certainly misspells. It is stricter than `suggestionFor`. */
export function misspeltName(name: string, candidates: readonly string[]): string | undefined {
  if (candidates.includes(name)) return undefined;
  const typed = simplified(name);
  const distanceTo = (candidate: string): number => {
    const meant = simplified(candidate);
    if (Math.abs(typed.length - meant.length) > 2) return Infinity;
    const distance = editDistance(typed, meant);
    // Two swapped letters count as one mistake.
    return distance === 2 && typed.split('').sort().join() === meant.split('').sort().join() ? 1 : distance;
  };
  return candidates
    .filter((candidate) => distanceTo(candidate) <= (candidate.length < 10 ? 1 : 2))
    .sort((a, b) => distanceTo(a) - distanceTo(b))[0];
}

/** A name in lower case and without separators. */
export const plainSpelling = (name: string): string => name.toLowerCase().replace(/[-_. ]/g, '');

const simplified = (name: string): string => plainSpelling(name.slice(0, COMPARED_LENGTH));

/** The edit distance. A name that contains the other, as `server__tool` does, is always within the tolerance. */
function distanceWithin(a: string, b: string, tolerance: number): number {
  const distance = Math.abs(a.length - b.length) > tolerance ? Infinity : editDistance(a, b);
  const isPart = Math.min(a.length, b.length) >= 4 && (a.includes(b) || b.includes(a));
  return isPart ? Math.min(distance, tolerance) : distance;
}
