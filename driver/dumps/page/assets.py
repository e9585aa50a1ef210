"""The page's style and script."""

STYLE = """
:root {
  color-scheme: light dark;
  --paper: light-dark(#fff, #16181d); --ink: light-dark(#20242b, #d9dde3);
  --rule: light-dark(#d5d9e0, #383d47); --band: light-dark(#f2f4f7, #20242b);
  --lit: light-dark(#ffefb0, #4d4216);
}
* { box-sizing: border-box; }
body {
  margin: 0; height: 100vh; display: flex; flex-direction: column;
  background: var(--paper); color: var(--ink); font: 13px system-ui, sans-serif;
}
header { padding: 8px 10px; }
h1 { display: inline; margin-right: 1.5em; font-size: 15px; }
h2 { margin: 0; padding: 4px 10px; font-size: 12px; background: var(--band); }
p { margin: 10px; }
main { flex: 1; display: flex; min-height: 0; }
aside { flex: 0 0 min(25%, 42em); display: flex; flex-direction: column; min-width: 0; }
aside section { flex: 0 1 auto; max-height: 35%; }
aside #graph { flex: 1 1 0; max-height: none; }
#stages { flex: 1; display: grid; grid: 50% 50% / auto-flow max-content; overflow-x: auto; }
#stages section { width: 32em; min-width: 100%; resize: horizontal; }
#scheduled, #stablehlo, #hlo { grid-row: span 2; }
section {
  display: flex; flex-direction: column; overflow: hidden;
  border: solid var(--rule); border-width: 1px 1px 0 0;
}
.pane { flex: 1; overflow: auto; }
.code, svg { font: 11.5px/1.45 ui-monospace, monospace; }
.code { width: max-content; min-width: 100%; padding: 4px 0; white-space: pre; }
.code div { padding: 0 10px; }
[data-at] { cursor: pointer; }
.code .lit { background: var(--lit); }
.op { color: light-dark(#8a2aa0, #d9a0ec); font-weight: 600; }
.value { color: light-dark(#1b55b8, #8db8ff); }
.type { color: light-dark(#17703c, #7fd39b); }
.string { color: light-dark(#925400, #e5b567); }
svg { display: block; margin: auto; }
path { fill: none; stroke: #8a93a1; }
rect { fill: var(--band); stroke: #8a93a1; }
.lit rect { fill: var(--lit); }
text { fill: currentColor; text-anchor: middle; font-size: 10.5px; }
"""

SCRIPT = """
let lit, pinned = false;

function light(pointed) {
  lit = pointed.dataset.at;
  for (const line of document.querySelectorAll(".lit")) line.classList.remove("lit");
  for (const pane of document.querySelectorAll(".pane")) {
    const lines = pane.querySelectorAll(`[data-at="${lit}"]`);
    for (const line of lines) line.classList.add("lit");
    if (!lines.length || pane.contains(pointed)) continue;
    const box = pane.getBoundingClientRect(), first = lines[0].getBoundingClientRect();
    if (first.top < box.top || first.bottom > box.bottom) {
      pane.scrollTop += first.top - box.top - box.height / 4;
    }
  }
}

document.addEventListener("mouseover", ({ target }) => {
  const pointed = target.closest("[data-at]");
  if (pointed && !pinned && pointed.dataset.at !== lit) light(pointed);
});
document.addEventListener("click", ({ target }) => {
  const pointed = target.closest("[data-at]");
  pinned = Boolean(pointed) && !(pinned && pointed.dataset.at === lit);
  if (pointed) light(pointed);
});
"""
