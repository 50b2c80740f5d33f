const ESCAPE = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|[^])/g;
/** The escapes that mean the same in JavaScript, Python, Go and Rust. Not a backreference, `\p`, `\A` or `\Z`. */
const COMMON_ESCAPE = /^([dDwWsSbBtnrfv]|[xu].+)$/;

/**
 * Whether a provider can compile a pattern. Providers use other languages' engines, which lack JavaScript's Unicode
 * classes and named groups, and read some character classes otherwise.
 */
export function isPortablePattern(pattern: string, takesLookaround = false): boolean {
  let hasRareEscape = false;
  // Escaped punctuation is written as a code, so that what is left is syntax.
  const plain = pattern.replace(ESCAPE, (escape, body: string) => {
    if (/^[!-/:-@[-`{-~ ]$/.test(body)) return `\\x${body.charCodeAt(0).toString(16)}`;
    hasRareEscape ||= !COMMON_ESCAPE.test(body);
    return escape;
  });
  if (hasRareEscape || !compiles(plain)) return false;
  const classes = /\[[^\]]*\]/g;
  // Elsewhere, `[]` and `[^]` are not closed, and a `[` inside a class opens another.
  if (plain.match(classes)?.some((set) => /^\[\^?\]$|.\[/s.test(set))) return false;
  return !(takesLookaround ? /\(\?(?!:|<?[=!])/ : /\(\?(?!:)/).test(plain.replace(classes, 'x'));
}

function compiles(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern, 'u'));
  } catch {
    return false;
  }
}
