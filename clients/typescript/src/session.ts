import type { Connection, Waiting } from "./connection.js";
import { Blocked, HoldwireError } from "./errors.js";
import type { Decision, Values } from "./types.js";

export interface SessionOptions {
  agent: string;
  id: string;
  /** What your application vouches for, such as the user and tenant. */
  context?: Values | undefined;
  cwd?: string | undefined;
}

/** One conversation of one agent. All its state is on the server, so make it anew for each request. */
export class Session {
  readonly #connection: Connection;
  readonly #who: { agent: string; session: string };
  readonly #where: Pick<SessionOptions, "context" | "cwd">;

  constructor(connection: Connection, { agent, id, context, cwd }: SessionOptions) {
    this.#connection = connection;
    this.#who = { agent, session: id };
    this.#where = { context, cwd };
  }

  /** Report what the user or the system said. A ticket or a mail has the role `untrusted`. */
  async prompt(text: string, role: "user" | "system" | "untrusted" = "user"): Promise<void> {
    await this.#connection.post("prompt", { ...this.#who, ...this.#where, text, role });
  }

  /** Decide a call. It does not throw: a failure is a denial with the source `error`. */
  async check(tool: string, args: object = {}, waiting: Waiting = {}): Promise<Decision> {
    try {
      const body = { ...this.#who, ...this.#where, tool, args, wait: waiting.wait };
      return asDecision(await this.#connection.post("check", body, waiting));
    } catch (error) {
      return failure(tool, error);
    }
  }

  /** Report a result, and get what the model should see: that result, or text if the policy sanitised it. */
  async observe<Result>(decision: Decision, result: Result): Promise<Result | string> {
    const body = { ...this.#who, id: decision.id, result: result ?? null };
    const noted = await this.#connection.post<{ ok?: boolean; result?: string } | null>("observe", body);
    if (noted?.ok !== true) throw new HoldwireError("the server did not take the result");
    return noted.result ?? result;
  }

  /** Run an allowed call and report its result or error. Any other call throws `Blocked`. */
  async run<Result>(decision: Decision, call: () => Result): Promise<Awaited<Result> | string> {
    if (decision.verdict !== "allow") throw new Blocked(decision);
    let result: Awaited<Result>;
    try {
      result = await call();
    } catch (error) {
      // The model is shown the error, so it counts as read.
      const shown = await this.observe(decision, error);
      throw shown === error ? error : new Error(`${shown}`);
    }
    return this.observe(decision, result);
  }

  /** Wrap a function that takes its arguments as one object, so that each call is checked, run and observed. */
  tool<Args extends object, Rest extends unknown[], Result>(
    name: string,
    call: (args: Args, ...rest: Rest) => Result,
    waiting: Waiting = {},
  ): (args: Args, ...rest: Rest) => Promise<Awaited<Result> | string> {
    return async (args, ...rest): Promise<Awaited<Result> | string> => {
      // The AI SDK passes this beside the arguments. A call that was given up must not wait on, or run.
      const signal = (rest[0] as { abortSignal?: AbortSignal } | undefined)?.abortSignal;
      const decision = await this.check(name, args, { signal, ...waiting });
      return this.run(decision, () => call(args, ...rest));
    };
  }

  /** Wrap the `execute` of each tool in a set, such as the `tools` of the Vercel AI SDK. */
  tools<Tools extends Record<string, object>>(tools: Tools, waiting: Waiting = {}): Tools {
    const guarded = Object.entries(tools).map(([name, tool]) => {
      if (!("execute" in tool) || typeof tool.execute !== "function") {
        throw new HoldwireError(`the tool \`${name}\` has no \`execute\`, so it cannot be guarded here`);
      }
      const execute = tool.execute.bind(tool) as (args: object, ...rest: unknown[]) => unknown;
      return [name, { ...tool, execute: this.tool(name, (...given) => last(execute(...given)), waiting) }];
    });
    return Object.fromEntries(guarded) as Tools;
  }
}

/** Of a tool that yields previews, the model sees only the final value. */
async function last(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) return result;
  let final: unknown;
  for await (final of result as AsyncIterable<unknown>);
  return final;
}

/** Something other than Holdwire may have answered, such as a proxy's own page. */
export function asDecision<Answer extends Decision>(answer: Partial<Answer> | null): Answer {
  if (typeof answer?.id === "string" && typeof answer.verdict === "string" && Array.isArray(answer.evidence)) {
    return answer as Answer;
  }
  throw new HoldwireError("the server's answer is no decision");
}

function failure(tool: string, error: unknown): Decision {
  return {
    id: "",
    tool,
    verdict: "deny",
    rule: "guard.error",
    source: "error",
    reason: error instanceof Error ? error.message : `${error}`,
    remedy: "try again later",
    evidence: [],
    target: "",
    would: null,
    hold: null,
  };
}
