import { gooseHome } from '../host-paths.js';
import { member } from '../sections.js';
import { type Switch, type SwitchContext, textsIn } from './switch.js';

/** The tools that the user has set to "never allow". goose names a tool `<extension>__<tool>`. */
export async function gooseSwitches({ read }: SwitchContext): Promise<Switch[]> {
  return (await read([gooseHome('permission.yaml')])).map(({ root }) => {
    const denied = textsIn(member(root, 'user', 'never_allow'));
    return (server) => {
      const prefix = `${server.replace(/\s/g, '').toLowerCase()}__`;
      return { excludeTools: denied.flatMap((tool) => (tool.startsWith(prefix) ? tool.slice(prefix.length) : [])) };
    };
  });
}
