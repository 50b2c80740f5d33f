import { quoted } from './text.js';

const MOST_SUGGESTIONS = 3;
/** Only this much of a name is compared, so that a server's long names cost nothing. */
const COMPARED_LENGTH = 80;

/** A sentence that offers the candidates nearest to a mistyped name, with a space before it, or nothing. */
export function suggestionFor(name: string, candidates: Iterable<string>): string {
  const typed = simplified(name);
  const tolerance = Math.max(1, Math.floor(typed.length / 3));
  const nearest = [...candidates]
    .map((candidate) => ({ candidate, distance: distanceWithin(typed, simplified(candidate), tolerance) }))
    .filter(({ distance }) => distance <= tolerance)
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MOST_SUGGESTIONS);
  return nearest.length === 0 ? '' : ` Did you mean ${nearest.map(({ candidate }) => quoted(candidate)).join(' or ')}?`;
}

function simplified(name: string): string {
  return name
    .slice(0, COMPARED_LENGTH)
    .toLowerCase()
    .replace(/[-_. ]/g, '');
}

/** One name inside the other, as in a remapped twin, counts as just near enough. */
function distanceWithin(a: string, b: string, tolerance: number): number {
  const distance = Math.abs(a.length - b.length) > tolerance ? Infinity : editDistance(a, b);
  const isPart = Math.min(a.length, b.length) >= 4 && (a.includes(b) || b.includes(a));
  return isPart ? Math.min(distance, tolerance) : distance;
}

/** Swapping two neighbours is one edit. */
function editDistance(a: string, b: string): number {
  let earlier: number[] = [];
  let previous = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let row = 1; row <= a.length; row++) {
    const current = [row];
    for (let column = 1; column <= b.length; column++) {
      const isSwap = column > 1 && a[row - 1] === b[column - 2] && a[row - 2] === b[column - 1];
      current[column] = Math.min(
        previous[column]! + 1,
        current[column - 1]! + 1,
        previous[column - 1]! + Number(a[row - 1] !== b[column - 1]),
        isSwap ? earlier[column - 2]! + 1 : Infinity,
      );
    }
    [earlier, previous] = [previous, current];
  }
  return previous[b.length]!;
}
