import { type MediaInfo, PDF } from './inspect.js';

/** What a provider takes as images and files. A limit that is absent is not known to exist. */
export interface MediaLimits {
  readonly types: readonly string[];
  readonly takesAnimation?: boolean;
  readonly maxImageBytes?: number;
  /** In pixels. */
  readonly maxSide?: number;
  /** In squares of 32 pixels. */
  readonly maxPatches?: number;
  /** The rest are limits for a whole request. This is a lower `maxSide` for one that has many images. */
  readonly manyImages?: { readonly above: number; readonly maxSide: number };
  readonly maxImagesAndPages?: number;
  readonly maxPdfs?: number;
  readonly maxRequestBytes?: number;
}

const PATCH_PIXELS = 32;

/** The text that a model gets in place of an image or file. */
export function omissionNote({ mimeType, bytes }: MediaInfo, reason: string): string {
  return `[Left out: ${mimeType}, ${bytes} bytes, ${reason}.]`;
}

const exceeds = (value: number, limit = Infinity): boolean => value > limit;

/** Counts the media of one model request against a provider's limits. */
export class MediaAllowance {
  #used = { bytes: 0, images: 0, pdfs: 0, pages: 0, side: 0 };

  constructor(private readonly limits: MediaLimits) {}

  /** Counts media that is sent in any case, such as a user's own. */
  count(media: MediaInfo): void {
    this.#used = this.#with(media);
  }

  /** Counts the media if it can be sent. If not, it gives the reason, in words from which a model can try again. */
  admit(media: MediaInfo): string | undefined {
    const reason =
      this.#faultIn(media) ?? (this.#hasRoomFor(media) ? undefined : 'to keep the request within its limits');
    if (reason === undefined) this.count(media);
    return reason;
  }

  #faultIn({
    mimeType,
    bytes,
    width = 0,
    height = 0,
    pages = 0,
    isAnimated,
    isUnreadable,
  }: MediaInfo): string | undefined {
    const { types, takesAnimation, maxImageBytes, maxSide, maxPatches, maxImagesAndPages } = this.limits;
    if (!types.includes(mimeType)) return 'which cannot be sent in this result';
    if (isUnreadable) return mimeType === PDF ? 'which is damaged or encrypted' : 'which is damaged';
    if (isAnimated && !takesAnimation) return 'which is animated';
    if (exceeds(pages, maxImagesAndPages))
      return `which has ${pages} pages, where at most ${maxImagesAndPages} can be sent`;
    if (mimeType !== PDF && exceeds(bytes, maxImageBytes)) return `where an image may have ${maxImageBytes} bytes`;
    const patches = Math.ceil(width / PATCH_PIXELS) * Math.ceil(height / PATCH_PIXELS);
    if (!exceeds(Math.max(width, height), maxSide) && !exceeds(patches, maxPatches)) return undefined;
    return `which at ${width} x ${height} pixels is too large to be sent; ask for a smaller image or for a part`;
  }

  #hasRoomFor(media: MediaInfo): boolean {
    const { bytes, images, pdfs, pages, side } = this.#with(media);
    const { maxRequestBytes, maxImagesAndPages, maxPdfs, manyImages } = this.limits;
    if (exceeds(images + pdfs, manyImages?.above) && exceeds(side, manyImages?.maxSide)) return false;
    return !exceeds(bytes, maxRequestBytes) && !exceeds(images + pages, maxImagesAndPages) && !exceeds(pdfs, maxPdfs);
  }

  #with({ mimeType, bytes, width = 0, height = 0, pages = 0 }: MediaInfo) {
    const used = this.#used;
    return {
      bytes: used.bytes + bytes,
      images: used.images + Number(mimeType.startsWith('image/')),
      pdfs: used.pdfs + Number(mimeType === PDF),
      pages: used.pages + pages,
      side: Math.max(used.side, width, height),
    };
  }
}
