/** Whether `name` matches any of the globs, in which `*` is any text and `?` any one character. */
export function matchesAny(name: string, globs: readonly string[]): boolean {
  return globs.some((glob) => matches(name, glob));
}

// Not a regular expression: with several stars, a server's long name could make one backtrack for minutes.
function matches(name: string, glob: string): boolean {
  let inGlob = 0;
  let lastStar = -1;
  let resumeAt = 0;
  for (let inName = 0; inName < name.length; ) {
    if (glob[inGlob] === '*') {
      lastStar = inGlob++;
      resumeAt = inName;
    } else if (glob[inGlob] === '?' || glob[inGlob] === name[inName]) {
      inGlob++;
      inName++;
    } else if (lastStar >= 0) {
      inGlob = lastStar + 1;
      inName = ++resumeAt;
    } else {
      return false;
    }
  }
  return /^\**$/.test(glob.slice(inGlob));
}
