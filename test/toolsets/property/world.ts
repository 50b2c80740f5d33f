// A manager with all the servers and a drawn toolset, and its twin, in which nothing that the toolset hides exists.

import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { TenantPool } from 'mcp-patchbay';
import { gatewayHandlers } from 'mcp-patchbay/gateway';
import { beforeAll } from 'vitest';
import winston from 'winston';
import { linesOf, projectRoot } from '../../support/index.js';
import { optionsOf } from './arbitraries.js';
import { marker, SERVERS, TOOLS, toolsOf } from './catalogue.mjs';
import { secretWords, shownTools, showsUnlisted } from './oracle.js';
import { inMemoryServer } from './servers.mjs';

export const TENANT = 'acme';
export const USER = 'agent';
export const logger = winston.createLogger({ silent: true });

export const isSame = (a, b) => a.server === b.server && a.originalName === b.originalName;
const allToolsOf = (provider) =>
  [...provider.tools(), ...provider.tools({ audience: 'app' })].filter(
    (tool, index, all) => all.findIndex((other) => isSame(other, tool)) === index,
  );

/** A server's log may tell of any of its tools, and of the arguments of another user's call. */
const logOf = ({ title, inputSchema }) => ({ title, inputSchema });

/** Starts the process before a file's tests, which all share it. */
export function useLedger() {
  const ledger = { url: '', folder: '' };
  beforeAll(async () => {
    const script = join(projectRoot, 'test/toolsets/property/ledger-server.mjs');
    const child = spawn(process.execPath, [script], { stdio: ['ignore', 'pipe', 'inherit'] });
    [ledger.url] = await once(createInterface({ input: child.stdout }), 'line');
    ledger.folder = mkdtempSync(join(tmpdir(), 'patchbay-'));
    return () => {
      child.kill('SIGKILL');
      rmSync(ledger.folder, { recursive: true });
    };
  });
  return ledger;
}

export class World {
  #received = [];
  #running = new Map();
  #cleanups = [];

  /** With no `ledger` process, that server is in memory like the others. */
  static async open(ledger, levels, edits, { servers = SERVERS, naming = 'first-wins', edition = 1 } = {}) {
    const world = Object.assign(new World(), { ledger, levels, state: { edits, edition } });
    world.file = ledger && join(ledger.folder, randomUUID());
    world.pool = new TenantPool({ ...gatewayHandlers, confirmation: 'allow', logger, naming });
    world.manager = await world.pool.use(TENANT, (manager) => manager);
    await world.manager.applyConfig(Object.fromEntries(servers.map((name) => [name, world.#configOf(name)])));
    if (servers.includes('wreck')) await world.#failRepeatedly('wreck');
    world.toolset = world.toolsetFor(USER);
    return world;
  }

  /**
   * Puts a server in its longest backoff. In a short one the pool retries it at each use, and concurrent requests
   * report it as failed or as connecting by chance.
   */
  async #failRepeatedly(name) {
    for (let failures = 0; failures < 10; failures++)
      await Promise.allSettled([this.manager.getClient(name).connect()]);
  }

  #configOf(name) {
    const common = { description: marker('purpose', name), lazy: name === 'dormant' };
    if (name === 'ledger' && this.ledger) {
      const query = new URLSearchParams({ state: JSON.stringify({ ...this.state, edition: 1 }), record: this.file });
      return { ...common, url: `${this.ledger.url}?${query.toString()}`, protocol: '2026-07-28' };
    }
    const server = () => {
      if (name === 'wreck') throw new Error(marker('failure', name));
      const made = inMemoryServer(name, this.state, (request) => this.#received.push(request));
      this.#running.set(name, made);
      return made;
    };
    return { ...common, type: 'in-memory', server, protocol: 'legacy' };
  }

  toolsetFor(user, depth = this.levels.length - 1, manager = this.manager) {
    return this.levels.slice(0, depth + 1).reduce((parent, level) => parent.toolset(optionsOf(level, user)), manager);
  }

  /** The requests that the servers have had since the last time. */
  takeReceived() {
    const ofLedger = this.file ? linesOf(this.file).map((line) => JSON.parse(line)) : [];
    if (this.file) rmSync(this.file, { force: true });
    return [...this.#received.splice(0), ...ofLedger];
  }

  /** The oracle's view of the servers' current lists. */
  async expected() {
    await this.manager.whenListed();
    const exposed = allToolsOf(this.manager);
    const chosenName = (depth, tool) => allToolsOf(this.toolsetFor(USER, depth)).find((one) => isSame(one, tool))?.name;
    const shown = shownTools(this.levels, exposed, this.state.edits, chosenName);
    const servers = SERVERS.filter((name) =>
      name === 'wreck' ? showsUnlisted(this.levels, name) : shown.some(({ server }) => server === name),
    );
    const hiddenServers = SERVERS.filter((name) => !servers.includes(name));
    const secrets = [...secretWords(exposed, shown, servers, hiddenServers), 'bound:'];
    return {
      exposed,
      shown,
      servers,
      secrets,
      hidden: exposed.filter((tool) => !shown.some((one) => isSame(one, tool))),
    };
  }

  /** Changes the lists of the servers in memory. Each of them also logs, and updates its resource. */
  async change(edits) {
    this.state.edits = [...this.state.edits.filter(({ server }) => server === 'ledger'), ...edits];
    this.state.edition++;
    for (const name of this.#running.keys()) await this.manager.updateTools(name);
    for (const [name, server] of this.#running) {
      await server.sendLoggingMessage({ level: 'error', data: toolsOf(name, []).map(logOf) });
      await server.sendResourceUpdated({ uri: `notes://${name}/index` });
      // Its answer comes after the notifications have been handled.
      await server.ping();
    }
  }

  /** It has only the shown servers and tools, under the same names, and a toolset that selects nothing. */
  async twin({ shown, servers }) {
    const absent = TOOLS.filter(
      ({ server, tool }) => !shown.some((one) => isSame(one, { server, originalName: tool })),
    );
    const edits = [...absent.map((one) => ({ ...one, edit: 'absent' })), ...this.state.edits];
    const prompts = Object.values(await this.manager.getAllPrompts());
    const naming = ({ server, name }) => {
      const found = [...shown, ...prompts].find((one) => isSame(one, { server, originalName: name }));
      return found.isRenamed ? `renamed_${shown.indexOf(found)}` : found.name;
    };
    const levelOf = (changesOf) => ({
      overrides: shown.map((tool) => ({ server: tool.server, tool: tool.originalName, ...changesOf(tool) })),
    });
    const levels = [
      levelOf(({ boundTwice }) => ({ bind: Object.fromEntries(boundTwice.map((key) => [key, 'value'])) })),
      levelOf(({ name, isRenamed, description, examples, bind }) => ({
        name: isRenamed ? name : undefined,
        description,
        examples,
        bind,
      })),
    ];
    const twin = await World.open(this.ledger, levels, edits, { servers, naming, edition: this.state.edition });
    this.onClose(() => twin.close());
    await twin.manager.whenListed();
    return twin;
  }

  onClose(cleanup) {
    this.#cleanups.unshift(cleanup);
  }

  async close() {
    for (const cleanup of this.#cleanups.splice(0)) await cleanup();
    await this.pool.close();
  }
}
