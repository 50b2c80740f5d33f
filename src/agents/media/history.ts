// Providers limit the media of a whole request, which holds every earlier result of the conversation.
import { isRecord, isString } from '../../support/json/json.js';
import { MediaAllowance, type MediaLimits, omissionNote } from './allowance.js';
import { decodeMedia, inspectMedia, type MediaInfo, PDF } from './inspect.js';

type Node = Record<string, unknown>;

/** How one API or framework writes a conversation. */
export interface HistoryFormat {
  /** Whether a message or part is from a tool's result. No other media is ever replaced. `previous` is the one before it. */
  isResult(node: Node, previous: unknown): boolean;
  /** The part that stands in place of an image or file. */
  note(text: string): object;
  /** Mends a result in which media has been replaced. */
  tidy?(result: Node): Node;
}

interface Attachment {
  readonly media: MediaInfo;
  /** False for a link or a file id, and for what is neither an image nor a PDF. */
  readonly isInline: boolean;
}

/** The members through which some format reaches from a message to its media. A call's arguments are in none. */
const CONTAINERS = ['content', 'parts', 'output', 'value', 'functionResponse'];
/** Each request would otherwise decode all earlier media again. */
const inspected = new WeakMap<Node, { data: unknown; attachment: Attachment }>();

/**
 * The messages with a note in place of each tool's image or PDF that would get the request refused. The newest are kept.
 * Nothing is changed in place, and what needs no change is not copied.
 */
export function fitHistory<Message>(messages: Message[], limits: MediaLimits, format: HistoryFormat): Message[] {
  const allowance = new MediaAllowance(limits);
  const candidates: MediaInfo[] = [];
  mapAttachments(messages, format, ({ media, isInline }, isInResult) => {
    if (isInline && isInResult) candidates.push(media);
    else allowance.count(media);
    return undefined;
  });
  const notes = candidates.toReversed().map((media) => {
    const reason = allowance.admit(media);
    return reason === undefined ? undefined : format.note(omissionNote(media, reason));
  });
  if (!notes.some(Boolean)) return messages;
  return mapAttachments(messages, format, ({ isInline }, isInResult) =>
    isInline && isInResult ? notes.pop() : undefined,
  );
}

function mapAttachments<Message>(
  messages: Message[],
  format: HistoryFormat,
  replace: (attachment: Attachment, isInResult: boolean) => object | undefined,
): Message[] {
  const visit = (value: unknown, isInResult: boolean, previous?: unknown): unknown => {
    if (Array.isArray(value)) {
      const items = value.map((item, index) => visit(item, isInResult, value[index - 1]));
      return items.some((item, index) => item !== value[index]) ? items : value;
    }
    if (!isRecord(value)) return value;
    const isResult = format.isResult(value, previous);
    const attachment = attachmentIn(value);
    if (attachment) return replace(attachment, isInResult || isResult) ?? value;
    let node = value;
    for (const key of CONTAINERS) {
      const member = visit(value[key], isInResult || isResult);
      if (!Object.is(member, value[key])) node = { ...node, [key]: member };
    }
    return isResult && node !== value && format.tidy ? format.tidy(node) : node;
  };
  return visit(messages, false) as Message[];
}

/** Reads an image or file part of any of the formats, which differ only in their members' names. */
function attachmentIn(part: Node): Attachment | undefined {
  const type = isString(part.type) ? part.type : '';
  if (!part.inlineData && !/^(input_)?(image|file|document|media)([-_](data|url|id))?$/.test(type)) return undefined;
  const holder = [part.source, part.inlineData, part.file, part.image_url].find(isRecord) ?? part;
  const data = holder.data ?? holder.image ?? holder.image_url ?? holder.url ?? holder.file_data;
  const known = inspected.get(part);
  if (known && known.data === data) return known.attachment;

  const stated = [holder.media_type, holder.mediaType, holder.mimeType].find(isString);
  const label = stated ?? (type.includes('image') ? 'image/*' : 'application/octet-stream');
  const isBase64 = isString(data) && holder.type !== 'text' && !/^(?!data:)[a-z][a-z\d]{0,9}:/i.test(data);
  const file = isBase64 ? decodeMedia(data) : Buffer.from(data instanceof Uint8Array ? data : []);
  const media = inspectMedia(file, label);
  const attachment = { media, isInline: isBase64 && (media.mimeType.startsWith('image/') || media.mimeType === PDF) };
  inspected.set(part, { data, attachment });
  return attachment;
}
