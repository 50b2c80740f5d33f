import type { Fields } from '../../../rpc/messages.js';
import { isRecord } from '../../../support/json/json.js';
import { type MapUri, mapUri } from '../../catalogue/uri-fields.js';

// What SEP-2640 says of one skill's entry.

const MANIFEST = '/SKILL.md';
const DIGEST = /^sha256:[\da-f]{64}$/;
const NAME = /^[\da-z]+(?:-[\da-z]+)*$/;

/** The URI of the folder that holds all of a skill's files. */
export const folderOf = (skillUri: string): string | undefined =>
  skillUri.endsWith(MANIFEST) ? skillUri.slice(0, -MANIFEST.length) : undefined;

/** A skill whose `resources` are `dynamic` lists none. */
export const filesOf = ({ resources }: Fields): Fields[] =>
  Array.isArray(resources) ? resources.filter(isRecord) : [];

/** The frontmatter stays as it is, since a client compares it with the file's. */
export function mapSkillUris(skill: Fields, map: MapUri): Fields {
  const files = Array.isArray(skill.resources) && {
    resources: skill.resources.map((file: unknown) => mapUri(file, map)),
  };
  return { ...mapUri(skill, map), ...files };
}

/** A skill's URI in the form in which clients compare it. */
export const canonical = (uri: unknown): string =>
  typeof uri === 'string' && URL.canParse(uri) ? new URL(uri).href : '';

export function isValidSkill(skill: Fields): boolean {
  const { uri, frontmatter, resources, _meta = {} } = skill;
  const folder = folderOf(canonical(uri));
  if (!folder || !isRecord(_meta) || !isValidFrontmatter(frontmatter, folder)) return false;
  if (!Array.isArray(resources)) return resources === 'dynamic';
  const uris = new Set(
    filesOf(skill)
      .filter(({ digest, size }) => DIGEST.test(String(digest)) && Number.isSafeInteger(size) && Number(size) >= 0)
      .map((file) => canonical(file.uri))
      .filter((file) => file.startsWith(`${folder}/`) && !/[#?]|\/\/|\/$|%2f|%00/i.test(file.slice(folder.length))),
  );
  return uris.size === resources.length && uris.has(folder + MANIFEST);
}

const isText = (value: unknown, maxLength: number): value is string =>
  typeof value === 'string' && value !== '' && value.length <= 2 * maxLength && Array.from(value).length <= maxLength;

function isValidFrontmatter(frontmatter: unknown, folder: string): boolean {
  if (!isRecord(frontmatter)) return false;
  const { name, description, compatibility, metadata = {} } = frontmatter;
  return (
    isText(name, 64) &&
    NAME.test(name) &&
    folder.endsWith(`/${name}`) &&
    isText(description, 1024) &&
    (compatibility === undefined || isText(compatibility, 500)) &&
    isRecord(metadata) &&
    Object.values(metadata).every((value) => typeof value === 'string')
  );
}
