import { imageDimensionsFromData } from 'image-dimensions';
import { pageCountOf } from './pdf.js';

export const PDF = 'application/pdf';

/** What a provider's limits depend on, for one image or file. */
export interface MediaInfo {
  /** From the bytes where they show it, since providers refuse a mislabelled image. */
  readonly mimeType: string;
  readonly bytes: number;
  readonly width?: number;
  readonly height?: number;
  readonly isAnimated?: boolean;
  readonly pages?: number;
  /** An image or PDF that a provider could not open. */
  readonly isUnreadable?: boolean;
}

const MAX_THUMBNAIL_END = 128 * 1024;
/** An image's size is in its header, so only its end shows that a server has cut it short. */
const IS_COMPLETE: Partial<Record<string, (file: Buffer) => boolean>> = {
  png: (file) => file.includes('IEND\xae\x42\x60\x82', 0, 'latin1'),
  // A thumbnail has its own end marker, before the main scan. A motion photo has a video after the end.
  jpeg: (file) =>
    file.lastIndexOf('\xff\xd9', -1, 'latin1') >
    Math.min(file.lastIndexOf('\xff\xda', -1, 'latin1'), MAX_THUMBNAIL_END),
  gif: (file) => file.includes('\0;', -256, 'latin1'),
  webp: (file) => file.length >= file.readUInt32LE(4) + 8,
};
/** A GIF's graphic control extension, which stands before each frame of an animation. */
// oxlint-disable-next-line no-control-regex
const GIF_FRAME = /\x21\xf9\x04.{4}\x00[\x21\x2c]/gs;

/** Accepts a data URL and wrapped base64. */
export const decodeMedia = (data: string): Buffer => Buffer.from(data.replace(/^data:[^,]*,/, ''), 'base64');

export function inspectMedia(file: Buffer, label: string): MediaInfo {
  const bytes = file.length;
  const image = imageDimensionsFromData(file);
  if (image) {
    const { type, width, height } = image;
    const isUnreadable = width * height === 0 || IS_COMPLETE[type]?.(file) === false;
    const isAnimated = type === 'gif' && (file.toString('latin1').match(GIF_FRAME)?.length ?? 0) > 1;
    return { mimeType: `image/${type}`, bytes, width, height, isAnimated, isUnreadable };
  }
  const pages = pageCountOf(file);
  return pages ? { mimeType: PDF, bytes, pages } : { mimeType: label.toLowerCase(), bytes, isUnreadable: true };
}
