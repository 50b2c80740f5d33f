import { InvalidArgumentError, Option } from 'commander';

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function choicesOption(flags: string, description: string, choices: string[]): Option {
  const option = new Option(flags, description).argParser((value, earlier?: string[]) => {
    if (!choices.includes(value)) throw new InvalidArgumentError(`Choose one of ${choices.join(', ')}.`);
    return collect(value, earlier);
  });
  // Shell completion reads this. Calling `choices()` would replace the parser.
  option.argChoices = choices;
  return option;
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

export function secondsAsMs(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) > 0) return Math.ceil(Number(text) * 1000);
  throw new InvalidArgumentError('Give a positive number of seconds.');
}
