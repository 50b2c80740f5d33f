import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import type { BigIntStats } from 'node:fs';
import type { Socket } from 'node:net';

/** All that differs between operating systems. No code outside this folder asks which one it runs on. */
export interface Platform {
  /** What programs need to find their tools, home and locale. The host's other variables may be secrets. */
  readonly basicVariables: readonly string[];
  /** What every child is given, unless its config says otherwise. */
  readonly addedVariables: Readonly<Record<string, string>>;
  /** Equal for the spellings of one environment variable's name. */
  variableKey(name: string): string;
  /** Whether `%NAME%` is how this system's shell writes a variable. */
  readonly hasPercentVariables: boolean;

  /** Splits a command line, on a system whose rules are not those of a POSIX shell. */
  readonly splitCommand?: (line: string) => string[];
  /** A path in quotes, for a command that the user is told to type. */
  quotePath(path: string): string;
  /** The command here for an interpreter that is named as on Unix, such as `python3` or `/bin/sh`. */
  interpreter(name: string, env: NodeJS.ProcessEnv): string;
  /** Where a virtual environment has its Python. */
  readonly venvPython: string;
  /** Starts a program with no shell. If there is no such program, it rejects with the code `ENOENT`. */
  start(launch: Launch): Promise<StartedProcess>;
  /** The milliseconds for which this thread has run, where that is known. */
  threadTime(): number | undefined;

  /** Equal for the spellings of one absolute path, apart from links. */
  pathKey(path: string): string;
  /** Whether only this user can read a file. One that does not exist yet is judged as if it were made private. */
  isPrivateFile(path: string): boolean;
  /** Completes "Or …", for a file that is not private. */
  readonly howToMakePrivate: string;
  readonly hostFolders: HostFolders;

  /** `undefined` if stdin is a file or a device. */
  stdinPipe(stdin: BigIntStats): PipeKind | undefined;
  readonly sockets: LocalSockets;
}

export interface Launch {
  readonly command: string;
  readonly args: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly cwd: string | undefined;
}

/** A program that runs. It and its descendants are ended if the host exits or is killed. */
export interface StartedProcess {
  readonly child: ChildProcessWithoutNullStreams;
  /**
   * Calls `closeInput`, gives the child `graceMs` to exit, and resolves when it and its descendants have ended.
   * Call it once, also for a child that has exited by itself.
   */
  end(closeInput: () => void, graceMs: number): Promise<void>;
}

/**
 * - `socket`: two-way, as a Node program gives its child. It is often left open with nothing to send.
 * - `own`: a shell's pipe, made for this command alone.
 * - `shared`: a pipe that may have another reader, such as a shell's loop.
 * - `unknown`: a one-way pipe that is taken to be this command's, from a shell or a program that may never write.
 */
export type PipeKind = 'socket' | 'own' | 'shared' | 'unknown';

/** Where MCP hosts keep their settings. */
export interface HostFolders {
  /** The user's folder for desktop applications' settings. */
  appData(): string;
  /** The folders that a packaged application sees in place of `appData()`. */
  packagedAppData(name: string): string[];
  /** The user's folder for data that stays on this machine. */
  localData(): string;
  /** Where an administrator puts a host's settings: `/etc/<unixName>` on Linux, and a folder `name` elsewhere. */
  system(unixName: string, name: string, onWindows: 'ProgramFiles' | 'ProgramData'): string;
  codexSystem(): string;
  goose(): string;
  zed(): string;
}

/** Connections between the processes of one user. A listener is known by a file, in a folder that is private. */
export interface LocalSockets {
  /** The folder for one state folder's listeners. `id` is unique to that, and a file's name has up to `nameBytes`. */
  folder(stateDir: string, id: string, nameBytes: number): string;
  isPrivateFolder(folder: string): boolean;
  /** Makes the file at `path`, to which a hard link does as well. Resolves to the address, if that is not the file. */
  listen(path: string, onConnection: (socket: Socket) => void): Promise<string | undefined>;
  /** Rejects with the code `ECONNREFUSED` if the listener that made the file is gone. */
  connect(socket: Socket, path: string): Promise<void>;
}
