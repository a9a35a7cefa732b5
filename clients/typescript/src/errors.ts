import type { Decision } from "./types.js";

/** The server refused a request or gave no answer, or the call cannot be sent. */
export class HoldwireError extends Error {
  override name = "HoldwireError";
  /** The HTTP status, if there was an answer. */
  readonly status: number | undefined;

  constructor(message: string, options: { status?: number; cause?: unknown } = {}) {
    super(message, options);
    this.status = options.status;
  }
}

/** A tool did not run. The message is written for the model. */
export class Blocked extends HoldwireError {
  override name = "Blocked";
  readonly decision: Decision;

  constructor(decision: Decision) {
    const { verdict, tool, rule, reason, evidence, remedy } = decision;
    const first = `Holdwire ${verdict === "hold" ? "held" : "denied"} \`${tool}\` (rule ${rule}): ${reason}`;
    super([first, ...evidence, ...(remedy ? [`remedy: ${remedy}`] : [])].join("\n  "));
    this.decision = decision;
  }
}
