// A click is lost if its element is replaced between the press and the release, and a drag if its scale moves.

/** @type {Promise<void>} */
let released = Promise.resolve();
let release = () => {};

/** Settles once no button or finger is down, and the click that follows has been handled. */
export const pointerReleased = () => released;

addEventListener("pointerdown", () => {
  release();
  released = new Promise((resolve) => {
    release = () => {
      release = () => {};
      setTimeout(resolve);
    };
  });
}, { capture: true });
// A menu can swallow the release, which then shows only in the next move.
for (const type of /** @type {const} */ (["pointerup", "pointercancel", "pointermove"])) {
  addEventListener(type, (event) => event.buttons === 0 && release(), { capture: true });
}
