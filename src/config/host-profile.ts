/** A way to write a variable. */
export type VariableForm =
  | '${VAR}'
  | '${env:VAR}'
  | '$VAR'
  | '%VAR%'
  | '$env:VAR'
  | '$(echo $VAR)'
  | '{env:VAR}'
  | '{file:path}'
  | '${{ secrets.VAR }}';

/**
 * Where a text stands in an entry. A `script` is an argument that a shell or an interpreter reads, and a `batch` one that
 * cmd.exe reads. `map` is a value of `env` or `headers`. `prose` is not ours to judge: a description, or a plugin's field.
 */
export type TextPlace = 'argument' | 'script' | 'batch' | 'map' | 'text' | 'prose';

/** The value under these keys in the host's settings. */
export type Setting = (...keys: string[]) => unknown;

/** The files, beside the environment, from which a host takes variables. */
export interface VariableFiles {
  /** An earlier file's variable overrides a later one's. */
  readonly paths: (folder: string, setting: Setting) => string[];
  /** Captures the name in each reference that may take its value from the files. */
  readonly names?: RegExp;
  /** The field that lists those names, for a host that has no such references. */
  readonly field?: string;
  readonly readsOnlyFirst?: boolean;
  readonly overridesEnv?: boolean;
  /** The list of names that are not taken from this file. */
  readonly ignored?: (path: string, setting: Setting) => unknown;
}

/** The address for which a host's users register an OAuth client. */
export interface HostCallback {
  /** Port 0 is any free port. */
  readonly url: (serverUrl: string) => string;
  readonly portFields?: readonly string[];
  /** A key at the top of the host's files that sets the port for every server. */
  readonly portSetting?: string;
}

export interface HostProfile {
  /** Matches the end of the path of one of its files, written with `/`. */
  readonly paths: RegExp;
  readonly users: () => string[];
  /** A project's files. Their servers override the user's servers of the same name. */
  readonly projects?: (folder: string) => string[];
  /** Set if the entries of one name in several files are merged field by field. Otherwise the last one counts. */
  readonly merges?: 'replacing lists' | 'joining lists';
  /** The forms that the host itself expands. `patchbay add` writes the first. */
  readonly variables: readonly VariableForm[];
  /** Where it expands as a shell does: `\$` is a dollar sign, and an unset `$word` is never plain text. */
  readonly shellExpanded?: readonly TextPlace[];
  /** Whether a value in `env` that is the name of a set variable stands for that variable. */
  readonly envTakesNames?: boolean;
  readonly variableFiles?: VariableFiles;
  /** What `timeout` counts, if the host is known to have that field. */
  readonly timeout?: 'milliseconds' | 'seconds' | 'seconds to connect';
  /** Whether a server with no `cwd` starts in the file's folder, and not in the project. */
  readonly startsBesideFile?: boolean;
  /** Whether an empty list of allowed tools is the same as none. */
  readonly emptyListAllowsAll?: boolean;
  /** Whether an entry of the type `sse` is tried with Streamable HTTP first. */
  readonly sseTriesHttp?: boolean;
  readonly callback?: HostCallback;
}
