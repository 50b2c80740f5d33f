import { usualFiles } from '../../config/hosts.js';
import { readTextFile } from '../../config/text-file.js';
import { parseConfig, type WrittenServer } from '../../config/written.js';
import { withoutCredentials } from '../sources/credentials.js';
import { PROJECT_FILES, projectFile } from '../sources/own-files.js';
import { sourceFiles } from '../sources/source-files.js';
import { describeServer, needingTrust, visible } from '../sources/trust-gate.js';
import { TrustStore } from '../sources/trust-store.js';
import { asUsageError, type CommonOptions, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';

export async function trust(options: CommonOptions & { readonly revoke?: boolean }): Promise<void> {
  if (options.revoke) return revoke(options);
  if (!options.from && !projectFile()) {
    const problem = `This folder has no ${PROJECT_FILES.join(' or ')}.`;
    throw new UsageError(`${problem} For another host's files, add --from <host>.`, 'INVALID_CONFIG');
  }
  // Every file is read first, so that one which does not parse leaves nothing trusted.
  const found: { file: string; servers: WrittenServer[] }[] = [];
  for (const file of sourceFiles(options)) {
    const text = await readTextFile(file.path).catch(asUsageError);
    const written = await parseConfig(file.path, text, file).catch(asUsageError);
    const servers = needingTrust(file, written.servers);
    if (servers.length > 0) found.push({ file: file.path, servers });
  }
  const store = new TrustStore(options);
  for (const { file, servers } of found) await store.trust(file, servers);

  // Piped output may end up in a log.
  const shown = (server: WrittenServer): WrittenServer =>
    terminal.isInteractive
      ? server
      : { ...server, ...withoutCredentials({ entry: server.entry, context: server.context }) };
  if (options.json) {
    const trusted = found.flatMap(({ file, servers }) =>
      servers.map(shown).map(({ name, entry }) => ({ file, server: name, entry })),
    );
    return terminal.json({ success: true, folder: process.cwd(), trusted });
  }
  if (found.length === 0) terminal.note('No server here needs trust.');
  for (const { file, servers } of found) {
    terminal.note(`Trusted in ${visible(file)}:`);
    for (const server of servers) terminal.print(describeServer(shown(server)));
  }
}

/** Reads no config file, so that it works even if one is broken or gone. */
async function revoke(options: CommonOptions): Promise<void> {
  const paths = options.from?.flatMap((host) => usualFiles(host).map(({ path }) => path));
  const revoked = await new TrustStore(options).revoke(paths);
  if (options.json) return terminal.json({ success: true, folder: process.cwd(), revoked });
  terminal.note(
    revoked.length > 0 ? `No longer trusted: ${revoked.map(visible).join(', ')}` : 'Nothing was trusted here.',
  );
}
