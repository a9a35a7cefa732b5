import { HoldwireError } from "./errors.js";

export interface Options {
  url: string;
  token: string;
  /** Seconds that the server may take, on top of any wait for a person. Default: 30. */
  timeout?: number | undefined;
}

export interface Waiting {
  /** Seconds to wait for a person's answer, at most 300. */
  wait?: number | undefined;
  signal?: AbortSignal | undefined;
}

/** JSON over HTTP. Anything but a 200 with JSON throws, and nothing is tried twice. */
export class Connection {
  readonly #options: Options;

  constructor(options: Options) {
    if (!options.url || !options.token) throw new HoldwireError("Holdwire needs a `url` and a `token`");
    this.#options = options;
  }

  get<T>(path: string, query: Record<string, string | number | undefined>, waiting: Waiting = {}): Promise<T> {
    const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]));
    return this.#send(`${path}?${new URLSearchParams(given)}`, undefined, waiting);
  }

  post<T>(path: string, body: object, waiting: Waiting = {}): Promise<T> {
    return this.#send(path, body, waiting);
  }

  async #send<T>(path: string, body: object | undefined, { wait = 0, signal }: Waiting): Promise<T> {
    const { url, token, timeout = 30 } = this.#options;
    const deadline = AbortSignal.timeout(Math.ceil((timeout + wait) * 1000));
    try {
      const response = await fetch(`${url.replace(/\/+$/, "")}/v1/${path}`, {
        method: body ? "POST" : "GET",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: body ? encode(body) : null,
        redirect: "error",
        signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
      });
      if (response.status === 200) return (await response.json()) as T;
      const { error, help } = (await response.json().catch(() => ({}))) as { error?: string; help?: string };
      const says = [error ?? `the server answered ${response.status}`, help].filter(Boolean).join(": ");
      throw new HoldwireError(says, { status: response.status });
    } catch (cause) {
      if (cause instanceof HoldwireError) throw cause;
      throw new HoldwireError(`no answer from Holdwire: ${cause instanceof Error ? cause.message : cause}`, { cause });
    }
  }
}

/** `JSON.stringify` would send a map, a set or a stream as `{}`, and so hide what is in it. */
export function encode(body: unknown): string {
  return JSON.stringify(body, (_, value: unknown) => {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error) return value.message;
    if (typeof value === "bigint") return `${value}`;
    if (typeof value === "number" && !Number.isFinite(value)) throw new HoldwireError(`${value} is not JSON`);
    if (typeof value === "object" && value !== null && !Array.isArray(value)) {
      if (value instanceof Uint8Array) return new TextDecoder().decode(value);
      const kind = Object.prototype.toString.call(value).slice(8, -1);
      if (kind !== "Object" || Symbol.asyncIterator in value) throw new HoldwireError(`a ${kind} is not JSON`);
    }
    return value;
  });
}
