// The page that stands alone: its data is in the document, and its state in the address.
{
  const host = /** @type {HTMLElement} */ (document.getElementById('graph'));
  const addressed = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const graph = Flamegraph.mount(host, JSON.parse(document.getElementById('data')?.textContent ?? ''), {
    state: addressed(),
    onChange: (state, step) => history[step ? 'pushState' : 'replaceState'](null, '', `#${new URLSearchParams(Object.entries(state))}`),
  });
  addEventListener('popstate', () => graph.show(addressed()));
}
