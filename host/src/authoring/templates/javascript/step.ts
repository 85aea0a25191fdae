import { type Manifest, StepError } from "stepwell";

export const manifest: Manifest = {
  description: "Counts the words of a text.",
  input: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
  output: { type: "object", properties: { words: { type: "integer" } }, required: ["words"] },
};

export function main(input: { text: string }): { words: number } {
  const words = input.text.split(/\s+/).filter(Boolean).length;
  if (words === 0) throw StepError.permanent("blank", "the text has no words");
  return { words };
}
