// Distinguishes credentials from settings such as `NODE_ENV=production`. A doubtful value counts as a credential.

const CREDENTIAL_WORD =
  /^(\w*(token|secret|passw(or)?d|passphrase|credential)|(api|access|private|secret|license)?key|pass|pwd?|pin|pat|auth|authorization|bearer|jwt|dpop|cookie|session|sid|dsn|sig|signature|salt|seed|mnemonic)s?\d*$/;
/** Names of settings that only relate to a credential, such as `MAX_TOKENS` and `AUTH_MODE`. */
const SETTING_NAME =
  /^(max|min|use|enable|disable|skip|require) | (mode|type|method|scheme|provider|strategy|format|file|path|dir|ur[il]|endpoint|host|domain|region|name|scopes?|enabled|required|timeout|ttl|limit)$|\b(project|space|issue|sort|partition|public) keys?$|^pwd$/;

/** The prefixes that issuers give their keys, and that of a JWT. */
const ISSUED_KEY = /\b([spr]k[-_]|gh[opsur]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|AKIA|AIza|eyJ)[\w-]{12}/;
const WHOLE_CREDENTIAL_SHAPES = [/^(Bearer|Basic|Token|DPoP) +\S+$/i, /-----BEGIN [A-Z ]*PRIVATE KEY/];

const CREDENTIAL_SHAPES = [
  ...WHOLE_CREDENTIAL_SHAPES,
  ISSUED_KEY,
  /\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b/i,
  // A URL with a password.
  /:\/\/[^\s/:@]*:[^\s/@]+@/,
];
/** A pair in a query, a connection string or JSON. */
const PAIR_NAME = /(?<![\w-])([\w-]+)["']? *[=:]/g;
const PAIR = /(?<=^|[\s"'?&;,])([\w-]+)(=["']?|["']: *["']|: +)(?:(?:Bearer|Basic|Token) +)?[^\s"'&;,?]*/g;
const URL_PASSWORD = /(:\/\/[^\s/:@]*):[^\s/@]+@/g;
/** A value that names a host or a file, and may hold a credential too. */
const PLACE = /:\/\/|^(~|\.\.?)?\/.*\.\w+$|^[a-z]:\\|^[\w ]+=[^=]/i;
const LONG_RUN = /[a-z\d+]{16,}/gi;

const WHOLE_ISSUED_KEY = new RegExp(`^${ISSUED_KEY.source}[\\w.-]*$`);

export const isIssuedKey = (value: string): boolean => WHOLE_ISSUED_KEY.test(value);

/** Whether a value is a credential, by the name of its variable, header or parameter, or by its own shape. */
export function isCredential(name: string, value: string): boolean {
  return (
    isCredentialName(name) ||
    CREDENTIAL_SHAPES.some((shape) => shape.test(value)) ||
    (value.match(LONG_RUN) ?? []).some(looksRandom) ||
    [...value.matchAll(PAIR_NAME)].some(([, inner = '']) => isCredentialName(inner))
  );
}

/**
 * A setting with its credentials removed, for telling which server or account it leads to. A doubtful value is kept,
 * since an account's id looks as random as its key.
 */
export function withoutCredentials(name: string, value: string): string {
  if (WHOLE_CREDENTIAL_SHAPES.some((shape) => shape.test(value))) return '';
  if (isCredentialName(name) && !PLACE.test(value)) return '';
  return value
    .replace(URL_PASSWORD, '$1@')
    .replace(PAIR, (pair, inner: string, sign: string) => (isCredentialName(inner) ? inner + sign : pair))
    .replace(new RegExp(`${ISSUED_KEY.source}[\\w.-]*`, 'g'), '');
}

function isCredentialName(name: string): boolean {
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter(Boolean);
  return words.some((word) => CREDENTIAL_WORD.test(word)) && !SETTING_NAME.test(words.join(' '));
}

/** Words have no digits, and change case less often than a random run does. */
function looksRandom(run: string): boolean {
  return /\d/.test(run) || (run.match(/[a-z][A-Z]|[A-Z]{2}(?=[a-z])/g) ?? []).length * 5 >= run.length;
}
