"""One self-contained HTML page that shows a program at every stage.

Whatever came from one line of the user's has the same `data-at`, and lights up together.
"""

import base64
import hashlib
from collections.abc import Iterable
from html import escape

from edgewise.driver.dumps import colour
from edgewise.driver.dumps.page import assets, graph
from edgewise.driver.dumps.page.lines import MOST_NUMBERS, Line, Places, ir_lines
from edgewise.driver.dumps.stages import canonical, from_numpy, hlo_text
from edgewise.driver.targets import PORTABLE, Target, compile_for
from edgewise.ir.core import Function
from edgewise.ir.location import Location
from edgewise.passes.rewriter import recording
from edgewise.passes.transforms.specialize import names_of

MOST_OPS_IN_A_NOTEBOOK = 1000
_LONGEST_LINE = 400


def render(
    function: Function,
    target: Target = PORTABLE,
    traced_at: Location | None = None,
    *,
    compile: bool = True,
) -> str:
    """The page. With `compile`, a function whose sizes are known shows XLA's module too."""
    places = Places(function, traced_at)
    with recording() as simplifications:
        simplified = canonical(function)
    with recording() as later:
        module = compile_for(simplified, target, from_numpy(simplified))
    stablehlo = module.mlir().operation.get_asm(
        large_elements_limit=MOST_NUMBERS, enable_debug_info=True, use_local_scope=True
    )
    stages = {
        "traced": ir_lines(function, places),
        "canonical": ir_lines(simplified, places),
        "scheduled": ir_lines(module.function, places),
        "stablehlo": places.in_stablehlo(stablehlo),
    }
    if compile and target.backend == "xla" and not names_of(function):
        stages["hlo"] = places.in_hlo(hlo_text(function, target))
    rewrites = [
        *places.of_rewrites("to canonical", simplifications),
        *places.of_rewrites("to scheduled", later),
    ]
    panes = {
        "source": _listing(places.source()),
        "rewrites": _listing(rewrites),
        "graph": graph.draw(simplified, places),
        **{name: _listing(lines, coloured=True) for name, lines in stages.items()},
    }
    return _document(f"{function.name or 'main'}, for {target.name}", panes)


def for_notebook(function: Function, traced_at: Location | None) -> str | None:
    """The page in a frame, which keeps its style and script from the notebook's."""
    if sum(1 for _ in function.walk()) > MOST_OPS_IN_A_NOTEBOOK:
        return None
    page = escape(render(function, traced_at=traced_at, compile=False))
    style = "width: 100%; height: 40em; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def _listing(lines: Iterable[Line], *, coloured: bool = False) -> str:
    def row(line: Line) -> str:
        text = line.text[:_LONGEST_LINE] + "…" * (len(line.text) > _LONGEST_LINE)
        pieces = colour.pieces(text) if coloured else [("", text)]
        body = "".join(
            f'<span class="{kind}">{escape(x)}</span>' if kind else escape(x) for kind, x in pieces
        )
        at = "" if line.place is None else f' data-at="{line.place}"'
        return f"<div{at}>{body or ' '}</div>"

    return '<div class="code">' + "".join(map(row, lines)) + "</div>"


def _document(title: str, panes: dict[str, str]) -> str:
    sections = [
        f'<section id="{name}"><h2>{name}</h2><div class="pane">{body}</div></section>'
        for name, body in panes.items()
    ]
    # Nothing can be fetched and no other script can run, whatever the names and the source hold.
    digest = base64.b64encode(hashlib.sha256(assets.SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{assets.STYLE}</style>
</head>
<body>
<header><h1>{escape(title)}</h1>Point at a line to see what it became. Click to hold it.</header>
<main><aside>{"".join(sections[:3])}</aside><div id="stages">{"".join(sections[3:])}</div></main>
<script>{assets.SCRIPT}</script>
</body>
</html>
"""
