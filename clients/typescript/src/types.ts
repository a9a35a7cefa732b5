/** What the server sends. Its `/openapi.json` describes each field. */

export type Verdict = "allow" | "hold" | "deny";
export type Values = Record<string, unknown>;

export interface Decision {
  id: string;
  tool: string;
  verdict: Verdict;
  rule: string;
  source: string;
  reason: string;
  remedy: string;
  evidence: string[];
  target: string;
  /** The stop that observe mode let through. */
  would: Verdict | null;
  /** The id of the hold that stands for the call. */
  hold: string | null;
}

export interface Hold {
  id: string;
  agent: string;
  session: string;
  /** Redacted. */
  args: Values;
  context: Values;
  decision: Omit<Decision, "hold">;
  state: "pending" | "approved" | "rejected" | "expired" | "used";
  by: string;
  note: string;
  /** Seconds since the Unix epoch. */
  created: number;
  expires: number;
}
