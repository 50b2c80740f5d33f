// What `mcp-patchbay/testing` and the Nest module need of the core to run an application without its servers.
import type { ServerConfig } from '../../contracts/config.js';
import { hiddenField } from '../json/hidden-field.js';
import type { LocalSource } from './local-values.js';
import type { LockFile } from './lock-file.js';

/** The key under which a manager's options, or one of its interceptors, has a `StandIns`. */
export const STAND_INS = Symbol('stand-ins');

/** The config to use in place of a server's declared one, if any. Options such as `includeTools` stay as declared. */
export type StandIns = (server: string, lock: LockFile | undefined) => ServerConfig | undefined;

export const standInsOf = (holder: object): StandIns | undefined => (holder as { [STAND_INS]?: StandIns })[STAND_INS];

export interface RequestOrigin {
  /** Whether the request is for the application's own tools. */
  readonly isApp: boolean;
  readonly wantsBigIntegers: boolean | undefined;
  /** Of the request's server and then of its manager's others, since one server's secret may be in a call to another. */
  localSources(): LocalSource[];
}

/** By the request's signal, which a copy of an `InterceptedRequest` keeps. */
export const requestOrigins = hiddenField<RequestOrigin>();
