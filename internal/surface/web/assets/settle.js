// A click must act on what the person read. So a button whose row has just
// appeared or moved, or that now does something else, takes no click for a moment.

/** How long such a button rests. */
const REST_MS = 1000;
/** How long it rests under a pointer that has not moved, as in a slow double click. */
const STILL_POINTER_REST_MS = 3000;
/** How far a hand shakes without meaning to move. */
const TREMOR_PX = 4;

const BUTTONS = ".live :is(.row, .card[id]) button:not(dialog *, [data-copy])";

/** Until when each resting button rests. @type {Map<HTMLButtonElement, number>} */
const resting = new Map();
/** Where the pointer is, where it last clicked, and when. */
const pointer = { x: NaN, y: NaN, clickedX: NaN, clickedY: NaN, clickedAt: -Infinity };

/** @param {HTMLButtonElement} button */
function describe(button) {
  const { left, top } = button.getBoundingClientRect();
  return [Math.round(left / TREMOR_PX), Math.round(top / TREMOR_PX), button.form?.getAttribute("action"), button.dataset.open].join();
}

/** @returns {HTMLButtonElement[]} */
const buttons = () => [...document.querySelectorAll(BUTTONS)].filter((e) => e instanceof HTMLButtonElement);

/** Reports whether a button has come to lie where the person clicked a moment ago. @param {HTMLButtonElement} button */
function isUnderLastClick(button) {
  const isStill = Math.hypot(pointer.x - pointer.clickedX, pointer.y - pointer.clickedY) <= TREMOR_PX;
  const isRecent = performance.now() - pointer.clickedAt < STILL_POINTER_REST_MS;
  return isStill && isRecent && button.contains(document.elementFromPoint(pointer.x, pointer.y));
}

/** Marks the buttons that still rest, and frees the others. */
function mark() {
  for (const [button, until] of resting) {
    const rests = button.isConnected && (performance.now() < until || isUnderLastClick(button));
    button.ariaDisabled = rests ? "true" : null;
    if (!rests) resting.delete(button);
  }
}

/**
 * Changes the page, and then rests the buttons that are not as they were.
 * @param {() => void} change
 * @param {boolean} [isAllNew]
 */
export function settleAfter(change, isAllNew = false) {
  const before = new Map(isAllNew ? [] : buttons().map((button) => [button, describe(button)]));
  change();
  const wasIdle = resting.size === 0;
  for (const button of buttons()) {
    if (before.get(button) !== describe(button)) resting.set(button, performance.now() + REST_MS);
  }
  mark();
  if (wasIdle && resting.size > 0) {
    const timer = setInterval(() => (mark(), resting.size === 0 && clearInterval(timer)), 50);
  }
}

/**
 * Keeps clicks from resting buttons.
 * @param {() => void} refused is told of each such click.
 */
export function guardClicks(refused) {
  document.addEventListener("pointermove", ({ clientX, clientY }) => Object.assign(pointer, { x: clientX, y: clientY }));
  document.addEventListener("click", (event) => {
    const button = event.target instanceof Element && event.target.closest("button");
    if (!button) return;
    // The second half of a double click must not answer the question that the first half opened.
    const isEcho = event.detail > 1 && button.matches("#agree");
    if (isEcho || resting.has(button)) {
      event.preventDefault();
      event.stopPropagation();
      if (!isEcho) refused();
    } else if (event.detail > 0) {
      const { clientX: x, clientY: y } = event;
      Object.assign(pointer, { x, y, clickedX: x, clickedY: y, clickedAt: performance.now() });
    }
  }, true);
}
