// Requests to the agent.

/**
 * One of the agent's routes. It keeps its last answer, and a new query cancels the one before.
 * @template Data
 */
export class Route {
  #path;
  #query = "";
  #request = new AbortController();
  /** @type {Promise<{data: Data, headers: Headers}> | null} */
  #answer = null;

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  /** Has the next query asked again, even if it is the same. */
  forget() {
    this.#answer = null;
  }

  /**
   * The same query gets the same object.
   * @param {URLSearchParams} query @param {string} hint More parameters, which do not make it another query.
   */
  get(query, hint = "") {
    if (this.#answer && this.#query === String(query)) return this.#answer;
    this.#request.abort();
    this.#request = new AbortController();
    this.#query = String(query);
    const answer = (this.#answer = this.#fetch(`${query}${hint}`, this.#request.signal));
    answer.catch(() => this.#answer === answer && this.forget());
    return answer;
  }

  /** @param {string} query @param {AbortSignal} signal */
  async #fetch(query, signal) {
    try {
      // fetch() refuses an address with a password in it, which is how the page itself may have been opened.
      const response = await fetch(`${location.origin}${location.pathname}${this.#path}?${query}`, { signal });
      if (!response.ok) throw new Error(`The agent says: ${await response.text()}`);
      return { data: /** @type {Data} */ (await response.json()), headers: response.headers };
    } catch (error) {
      throw error instanceof TypeError || error instanceof SyntaxError ? new Error("The agent does not answer.") : error;
    }
  }
}
