// Joins a terminal on the page to a shell in a workspace, over the attach route.

/**
 * The parts of xterm.js that are used here. Its scripts define them as globals.
 * @typedef {{fit(): void}} Fit
 * @typedef {object} Screen
 * @property {number} rows
 * @property {number} cols
 * @property {(addon: Fit) => void} loadAddon
 * @property {(parent: HTMLElement) => void} open
 * @property {() => void} focus
 * @property {(output: string | Uint8Array) => void} write
 * @property {(listener: (text: string) => void) => void} onData
 * @property {(listener: (bytes: string) => void) => void} onBinary
 * @property {(listener: () => void) => void} onResize
 * @typedef {{Terminal: new (options: object) => Screen, FitAddon: {FitAddon: new () => Fit}}} Xterm
 */

/**
 * The messages of the attach route. Bytes are base64.
 * @typedef {{term?: string, rows?: number, columns?: number, stdin?: string}} Input
 * @typedef {{stdout?: string, exit_code?: number, error?: string}} Output
 */

/** A long paste is sent in parts, to stay under the route's limit on a message. */
const partSize = 16 * 1024;

const xterm = /** @type {Xterm} */ (/** @type {unknown} */ (globalThis));

/** @param {HTMLElement} parent */
function openTerminal(parent) {
  const style = getComputedStyle(parent);
  const screen = new xterm.Terminal({ fontFamily: style.fontFamily, fontSize: 13, scrollback: 5000, theme: { background: style.backgroundColor } });
  const sizer = new xterm.FitAddon.FitAddon();
  screen.loadAddon(sizer);
  screen.open(parent);
  sizer.fit();
  new ResizeObserver(() => sizer.fit()).observe(parent);

  /** The socket of the shell, while there is one. @type {WebSocket | undefined} */
  let socket;

  /** @param {Input} message */
  const send = (message) => socket?.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));

  /** @param {Uint8Array} bytes */
  function type(bytes) {
    for (let at = 0; at < bytes.length; at += partSize) send({ stdin: btoa(String.fromCharCode(...bytes.subarray(at, at + partSize))) });
  }

  function startShell() {
    let ending = "The connection was lost, which ends the shell";
    socket = new WebSocket(location.origin.replace(/^http/, "ws") + parent.dataset.attach);
    socket.onopen = () => send({ term: "xterm-256color", rows: screen.rows, columns: screen.cols });
    socket.onmessage = (event) => {
      const message = /** @type {Output} */ (JSON.parse(event.data));
      if (message.stdout) screen.write(bytesOf(atob(message.stdout)));
      if (message.exit_code !== undefined) ending = `The shell exited with ${message.exit_code}`;
      if (message.error) ending = message.error;
    };
    socket.onclose = () => {
      socket = undefined;
      screen.write(`\r\n\x1b[2m[${ending}. Press Enter for a new one.]\x1b[0m\r\n`);
    };
  }

  screen.onData((text) => (!socket && text === "\r" ? startShell() : type(new TextEncoder().encode(text))));
  screen.onBinary((binary) => type(bytesOf(binary)));
  screen.onResize(() => send({ rows: screen.rows, columns: screen.cols }));
  startShell();
  screen.focus();
}

/** @param {string} binary A string with one character for each byte. */
const bytesOf = (binary) => Uint8Array.from(binary, (character) => character.charCodeAt(0));

const parent = document.getElementById("terminal");
if (parent) openTerminal(parent);
