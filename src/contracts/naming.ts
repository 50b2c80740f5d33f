export interface NamingRequest {
  readonly server: string;
  /** The server's own name for the tool or prompt. */
  readonly name: string;
  /** Whether another server's tool or prompt is already exposed under that name. */
  readonly taken: boolean;
}

/** The tool or prompt that an exposed name stands for. */
export interface NameOwner {
  readonly server: string;
  readonly originalName: string;
}

/** Proposes an exposed name. The registry then makes it safe and unique. */
export type NamingFunction = (request: NamingRequest) => string;

/** A checked `Naming`, whose function never throws. */
export interface NamingPolicy {
  readonly propose: NamingFunction;
  /** Whether it matters which server is named first. */
  readonly dependsOnOrder: boolean;
  /** The key under which exposed names are saved in the store. `undefined` if they are not saved. */
  readonly scope: string | undefined;
}

export type Naming = 'first-wins' | 'qualified' | NamingFunction;
