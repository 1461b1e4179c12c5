// Defines the globals that a script has beside the language's own, from the
// functions in bindings.go.

/**
 * @param {(name: string, args: string, stack: string, settle: (error: string, result: string) => void) => void} sendCall
 * @param {(query: string) => [error: string, result: string]} sendSearch
 * @param {(line: string) => void} print
 * @param {(milliseconds: number, callback: () => void) => void} sleep
 * @param {(json: string, mark: string) => string} markBigIntegers
 * @param {(base64: string) => string} atob
 * @param {(bytes: string) => string} btoa
 */
(sendCall, sendSearch, print, sleep, markBigIntegers, atob, btoa) => {
  const { parse, stringify, rawJSON } = /** @type {JSON & {rawJSON(text: string): object}} */ (JSON);
  const mark = `bigint ${Math.random()} `;

  /**
   * JSON.parse, with a BigInt for each integer that a number would round.
   * @param {unknown} json
   * @param {(key: string, value: unknown) => unknown} [reviver]
   */
  function parseExactly(json, reviver) {
    const text = String(json);
    const marked = markBigIntegers(text, mark);
    if (!marked.includes(mark)) return parse(text, reviver);
    return parse(marked, /** @this {unknown} */ function (key, value) {
      const exact = typeof value === "string" && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value;
      return reviver ? reviver.call(this, key, exact) : exact;
    });
  }

  /**
   * A replacer for what leaves the script. JSON would silently empty these objects, and pass on a rounded integer.
   * @param {string} _key
   * @param {unknown} value
   */
  function faithfully(_key, value) {
    // From 1e21 on, a number is written with an exponent, and so does not pass for exact.
    if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21) {
      throw new RangeError(`${value} is too large for a number to hold exactly; write such an integer as a BigInt, with n after it`);
    }
    if (value instanceof Promise) throw new TypeError("a promise cannot be written as JSON; await it first");
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    return value instanceof Error ? String(value) : value;
  }

  /** @param {unknown} value */
  const asText = (value) => (typeof value === "string" ? value : (stringify(value, faithfully) ?? ""));

  /** @param {unknown} value */
  function printable(value) {
    try {
      return (typeof value === "object" && !(value instanceof Error) && asText(value)) || String(value);
    } catch {
      return String(value);
    }
  }

  /**
   * @param {unknown} name
   * @param {unknown} [args]
   */
  const call = (name, args) =>
    new Promise((resolve, reject) => {
      // It is made now, while the stack still has the script's line.
      const failure = new Error();
      if (typeof name !== "string") throw new TypeError("call takes a tool's name, and then an object of arguments");
      sendCall(name, stringify(args ?? {}, faithfully) ?? "null", failure.stack ?? "", (error, result) => {
        if (!error) return resolve(parseExactly(result));
        failure.message = error;
        reject(failure);
      });
    });

  /** @param {unknown} query */
  function search(query) {
    const [error, result] = sendSearch(String(query));
    if (error) throw new Error(error);
    return parse(result);
  }

  /** The ids of the timers that have been neither run nor cleared. @type {Set<number>} */
  const timers = new Set();
  let lastTimer = 0;

  /**
   * @param {(...args: unknown[]) => void} callback
   * @param {number} [milliseconds]
   * @param {unknown[]} args
   */
  function setTimeout(callback, milliseconds, ...args) {
    const id = ++lastTimer;
    timers.add(id);
    sleep(Number(milliseconds) || 0, () => timers.delete(id) && callback(...args));
    return id;
  }

  /** @param {unknown[]} values */
  const log = (...values) => print(values.map(printable).join(" "));

  JSON.parse = parseExactly;
  Object.defineProperty(BigInt.prototype, "toJSON", { value: /** @this {bigint} */ function () { return rawJSON(String(this)); } });
  Object.assign(globalThis, {
    call,
    search,
    atob: (/** @type {unknown} */ base64) => atob(String(base64)),
    btoa: (/** @type {unknown} */ bytes) => btoa(String(bytes)),
    setTimeout,
    clearTimeout: (/** @type {number} */ id) => void timers.delete(id),
    console: { log, info: log, warn: log, error: log, debug: log },
  });

  return {
    start: async (/** @type {() => Promise<unknown>} */ script) => asText(await script()),
    describe: (/** @type {unknown} */ thrown) => ({ text: printable(thrown), stack: thrown instanceof Error ? String(thrown.stack) : "" }),
  };
};
