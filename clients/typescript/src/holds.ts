import { type Connection, encode, type Waiting } from "./connection.js";
import { HoldwireError } from "./errors.js";
import { asDecision, Session } from "./session.js";
import type { Decision, Hold, Values } from "./types.js";

export interface HoldQuery {
  show?: "pending" | "closed" | "all" | undefined;
  agent?: string | undefined;
  session?: string | undefined;
  context?: Values | undefined;
  limit?: number | undefined;
  /** The id of the last hold on the page before. */
  after?: string | undefined;
}

export interface Answer {
  /** The person's name, for the ledger. */
  by?: string | undefined;
  note?: string | undefined;
}

/** The inbox. `list`, `approve` and `reject` need an approver's token, and `resume` an agent's. */
export class Holds {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async list({ context, ...query }: HoldQuery = {}): Promise<Hold[]> {
    const holds = await this.#connection.get<Sent[]>("holds", { ...query, context: context && encode(context) });
    return holds.map(complete);
  }

  async get(id: string, waiting: Waiting = {}): Promise<Hold> {
    return complete(await this.#connection.get(path(id), { wait: waiting.wait }, waiting));
  }

  async approve(id: string, { by, note }: Answer = {}): Promise<Hold> {
    return complete(await this.#connection.post(`${path(id)}/approve`, { by, note }));
  }

  async reject(id: string, { by, note }: Answer = {}): Promise<Hold> {
    return complete(await this.#connection.post(`${path(id)}/reject`, { by, note }));
  }

  /** Run an approved hold's call with one of these unguarded functions. Every caller but one gets `Blocked`. */
  async resume<Result>(id: string, tools: Record<string, (args: never) => Result>): Promise<Awaited<Result> | string> {
    const { agent, session, decision } = await this.get(id);
    const call = Object.hasOwn(tools, decision.tool) ? tools[decision.tool] : undefined;
    if (!call) throw new HoldwireError(`no function was given for the tool \`${decision.tool}\``);
    type Claim = Decision & { args: Values | null };
    const { args, ...claimed } = asDecision<Claim>(await this.#connection.post(`${path(id)}/claim`, {}));
    return new Session(this.#connection, { agent, id: session }).run(claimed, () => call(args as never));
  }
}

/** The server leaves out the fields that have their default. */
type Sent = Omit<Hold, keyof ReturnType<typeof defaults>> & Partial<Hold>;

function defaults(): Pick<Hold, "state" | "by" | "note" | "context"> {
  return { state: "pending", by: "", note: "", context: {} };
}

function complete(hold: Sent): Hold {
  return { ...defaults(), ...hold };
}

function path(id: string): string {
  if (!/^[\w-]+$/.test(id)) throw new HoldwireError(`\`${id}\` is not the id of a hold`);
  return `holds/${id}`;
}
