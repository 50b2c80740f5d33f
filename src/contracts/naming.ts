export interface NamingRequest {
  readonly server: string;
  /** The server's own name for the tool or prompt. */
  readonly name: string;
  /** Whether another server holds that name. */
  readonly taken: boolean;
}

/** Proposes an exposed name. The registry then makes it safe and unique. */
export type NamingFunction = (request: NamingRequest) => string;

/** A `Naming`, checked and made safe to call. */
export interface NamingPolicy {
  readonly propose: NamingFunction;
  /** Whether it matters which server is named first. */
  readonly dependsOnOrder: boolean;
  /** Under which names are remembered in the store. `undefined` if they are not. */
  readonly scope: string | undefined;
}

export type Naming = 'first-wins' | 'qualified' | NamingFunction;
