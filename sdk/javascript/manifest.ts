/** A JSON Schema. */
export type Schema = boolean | Record<string, unknown>;

/** A plan's `grants` table, without the paths that only the plan's author knows. */
export interface Grants {
  http?: {
    url: string;
    methods?: string[];
    resend?: "never" | "keyed" | "always";
    secrets?: (string | { name: string; as?: string; in?: "header" | "path" | "query" | "body" })[];
    effect?: boolean;
    private?: boolean;
    idempotency?: { header?: string; quoted?: boolean; retention?: string };
  }[];
  dirs?: { at: string; write?: boolean }[];
  workspace?: boolean;
  tools?: string[];
}

/** What a project exports as `manifest`. It grants nothing. */
export interface Manifest {
  description?: string;
  input?: Schema;
  output?: Schema;
  grants?: Grants;
}
