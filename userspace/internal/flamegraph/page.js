// The page that stands alone: its data is in the document, and its state in the address.
{
  const host = /** @type {HTMLElement} */ (document.getElementById('graph'));
  const data = JSON.parse(document.getElementById('data')?.textContent ?? '');
  const mount = () => Flamegraph.mount(host, data, {
    state: Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
    onChange: (state) => history.replaceState(null, '', `#${new URLSearchParams(Object.entries(state))}`),
  });
  let graph = mount();
  addEventListener('hashchange', () => {
    graph.destroy();
    graph = mount();
  });
}
